name: fenlei

services:
  fenlei:
    build:
      context: .
      target: cpu
    image: fenlei:cpu
    pull_policy: build
    ports:
      - 127.0.0.1:8000:8000
    environment:
      # With no value here, each is passed on from the shell or from .env if it is set.
      FENLEI_CORS_ORIGIN:
      FENLEI_DEFAULT_MODEL:
      FENLEI_THREADS:
    volumes:
      - ./models:/app/models:ro
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - prometheus:/prometheus
    restart: unless-stopped

volumes:
  prometheus:
