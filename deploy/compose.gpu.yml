# docker compose -f docker-compose.yml -f deploy/compose.gpu.yml up
x-gpu: &gpu
  deploy:
    resources:
      reservations:
        devices:
          - driver: nvidia
            count: 1
            capabilities: [gpu]

x-serving: &serving
  <<: *gpu
  image: fenlei:gpu
  environment:
    # Refuses to start, and says why, if the GPU cannot be used.
    FENLEI_DEVICE: cuda

services:
  fenlei:
    <<: *serving
    build:
      target: gpu

  replica-1: *serving
  replica-2: *serving

  # Its image already has a CUDA build of torch.
  training: *gpu
