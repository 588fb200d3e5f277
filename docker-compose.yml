# docker compose up                            one service on SQLite, at 127.0.0.1:8000
# docker compose --profile cluster up proxy    PostgreSQL, two replicas and a proxy, at 127.0.0.1:8080
# docker compose --profile plant up plant      a service with Mosquitto and Alertmanager, at 127.0.0.1:8001
name: phasewatch

x-service: &service
  build: .
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  stop_grace_period: 15s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-settings: &settings
  PHASEWATCH_TOKEN: ${PHASEWATCH_TOKEN:-}
  PHASEWATCH_WEBHOOK: ${PHASEWATCH_WEBHOOK:-}
  PHASEWATCH_WEBHOOK_SECRET: ${PHASEWATCH_WEBHOOK_SECRET:-}
  PHASEWATCH_NOTIFY: ${PHASEWATCH_NOTIFY:-}

x-replica: &replica
  <<: *service
  profiles: [cluster]
  environment:
    <<: *settings
    PHASEWATCH_PUBLIC_URL: ${PHASEWATCH_PUBLIC_URL:-http://127.0.0.1:8080}
    PHASEWATCH_STORE: postgresql://phasewatch@postgres/phasewatch
    PGPASSWORD: ${POSTGRES_PASSWORD:-}
  volumes: ["kernels:/data"]
  networks: [default, store]
  depends_on:
    postgres: {condition: service_healthy}

services:
  phasewatch:
    <<: *service
    environment:
      <<: *settings
      PHASEWATCH_PUBLIC_URL: ${PHASEWATCH_PUBLIC_URL:-http://127.0.0.1:8000}
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]

  replica-1: *replica
  replica-2: *replica

  postgres:
    image: postgres:17
    profiles: [cluster]
    restart: unless-stopped
    environment:
      POSTGRES_USER: phasewatch
      # No default: PostgreSQL refuses to start, and says so, until you choose one.
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [store]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=phasewatch]
      interval: 2s
      retries: 30

  proxy:
    image: nginx:stable
    profiles: [cluster]
    restart: unless-stopped
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./deploy/nginx.conf:/etc/nginx/nginx.conf:ro"]
    depends_on:
      replica-1: {condition: service_healthy, restart: true}
      replica-2: {condition: service_healthy, restart: true}

  plant:
    <<: *service
    profiles: [plant]
    environment:
      <<: *settings
      PHASEWATCH_PUBLIC_URL: ${PHASEWATCH_PUBLIC_URL:-http://127.0.0.1:8001}
      PHASEWATCH_MQTT: mqtt://mosquitto
      PHASEWATCH_MQTT_TOPICS: "${PHASEWATCH_MQTT_TOPICS:-#}"
      PHASEWATCH_ALERTMANAGER: http://alertmanager:9093
    ports: ["127.0.0.1:8001:8000"]
    volumes: ["plant:/data"]
    depends_on: [mosquitto, alertmanager]

  mosquitto:
    image: eclipse-mosquitto:2
    profiles: [plant]
    restart: unless-stopped
    ports: ["127.0.0.1:1883:1883"]
    volumes:
      - ./deploy/mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - mosquitto:/mosquitto/data

  alertmanager:
    image: prom/alertmanager:v0.28.1
    profiles: [plant]
    restart: unless-stopped
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./deploy/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

networks:
  store: {internal: true}

volumes:
  data:
  kernels:
  plant:
  mosquitto:
  alertmanager:
  postgres:
