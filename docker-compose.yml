name: fenlei

x-service: &service
  image: fenlei:cpu
  environment: &settings
    # With no value here, each is passed on from the shell or from .env if it is set.
    FENLEI_API_KEY:
    FENLEI_CORS_ORIGIN:
    FENLEI_DEFAULT_MODEL:
    FENLEI_THREADS:
  volumes: [./models:/app/models:ro]
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  restart: unless-stopped

x-replica: &replica
  <<: *service
  profiles: [replicas]
  # The service `fenlei` builds the image; two builds of one name would collide.
  pull_policy: never
  depends_on: [fenlei]
  environment:
    <<: *settings
    FENLEI_STOP_DELAY: 3
  stop_grace_period: 15s
  networks:
    default:
      aliases: [replicas.fenlei.internal]

services:
  fenlei:
    <<: *service
    build: {context: ., target: cpu}
    pull_policy: build
    ports: [127.0.0.1:8000:8000]

  prometheus:
    image: prom/prometheus:v3.5.0
    # Its configuration cannot read the environment, so the key goes through a file in memory.
    entrypoint: [sh, -c]
    command:
      - >-
        printf %s "$$FENLEI_API_KEY" > /run/fenlei/api-key &&
        exec prometheus --config.file=/etc/prometheus/prometheus.yml --storage.tsdb.path=/prometheus
    environment:
      FENLEI_API_KEY:
    tmpfs: ["/run/fenlei:mode=1777"]
    ports: [127.0.0.1:9090:9090]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    profiles: [grafana]
    image: grafana/grafana:12.1.0
    environment:
      # Anyone on this machine may look; there is no account to break into.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fenlei.json
    ports: [127.0.0.1:3000:3000]
    volumes:
      - ./deploy/grafana/datasource.yml:/etc/grafana/provisioning/datasources/fenlei.yml:ro
      - ./deploy/grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/fenlei.yml:ro
      - ./deploy/grafana/dashboard.json:/etc/grafana/dashboards/fenlei.json:ro
    restart: unless-stopped

  locust:
    profiles: [locust]
    image: locustio/locust:2.49.0
    command: [-f, /load/locustfile.py, --host, "http://fenlei:8000"]
    environment:
      FENLEI_API_KEY:
    ports: [127.0.0.1:8089:8089]
    volumes: [./deploy/locustfile.py:/load/locustfile.py:ro]

  training:
    profiles: [training]
    build: {context: ., target: training}
    image: fenlei:training
    pull_policy: build
    environment:
      HF_ENDPOINT:
    volumes:
      - ./data:/app/data:ro
      - ./models:/app/models
      - encoders:/cache

  replica-1: *replica
  replica-2: *replica

  traefik:
    profiles: [replicas]
    image: traefik:v3.7
    command:
      - --entrypoints.web.address=:8080
      - --providers.file.filename=/etc/traefik/replicas.yml
      - --global.checknewversion=false
      - --global.sendanonymoususage=false
    environment:
      FENLEI_REPLICAS: replica-1:8000,replica-2:8000
    ports: [127.0.0.1:8080:8080]
    volumes: [./deploy/traefik/replicas.yml:/etc/traefik/replicas.yml:ro]
    restart: unless-stopped

volumes:
  encoders:
  prometheus:
