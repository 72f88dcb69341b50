# Two replicas on PostgreSQL behind nginx. Not yet run: see docs/operations.md.
#
#   export POSTGRES_PASSWORD=$(openssl rand -hex 16) THAWLINE_ADMIN_KEYS=$(openssl rand -hex 16)
#   docker compose up --build

x-replica: &replica
  build: .
  environment:
    THAWLINE_DATABASE_URL: postgresql://thawline@database/thawline
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    THAWLINE_ADMIN_KEYS: ${THAWLINE_ADMIN_KEYS:?choose an API key}
    THAWLINE_WRITE_KEYS: ${THAWLINE_WRITE_KEYS:-}
    THAWLINE_READ_KEYS: ${THAWLINE_READ_KEYS:-}
    THAWLINE_TOKEN_SECRETS: ${THAWLINE_TOKEN_SECRETS:-}
  volumes:
    - state:/data/.thawline # the replicas share their models here
  depends_on:
    database:
      condition: service_healthy
  init: true
  restart: unless-stopped
  stop_grace_period: 25s

services:
  database:
    image: postgres:17
    environment:
      POSTGRES_USER: thawline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username thawline
      interval: 2s
      retries: 30
    restart: unless-stopped

  replica-1:
    <<: *replica
    ports:
      - 127.0.0.1:8080:8080 # the console

  replica-2: *replica

  balancer:
    image: nginx:stable
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/nginx.conf:ro
    ports:
      - 127.0.0.1:50051:50051
      - 127.0.0.1:8081:8081 # HTTP calls and Segment's API
    depends_on:
      replica-1: { condition: service_started, restart: true }
      replica-2: { condition: service_started, restart: true }
    restart: unless-stopped

volumes:
  database:
  state:
