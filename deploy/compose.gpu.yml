# docker compose -f docker-compose.yml -f deploy/compose.gpu.yml up
services:
  fenlei:
    build:
      target: gpu
    image: fenlei:gpu
    environment:
      # Refuses to start, and says why, if the GPU cannot be used.
      FENLEI_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
