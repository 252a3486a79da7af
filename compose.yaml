# Three gateways behind nginx, and two workers, on PostgreSQL and Temporal.
# Put POSTGRES_PASSWORD and ADMIN_TOKEN in .env, then: docker compose up --build
x-trunkline: &trunkline
  build: .
  restart: unless-stopped
  stop_grace_period: 30s
  environment:
    STORE: postgresql://trunkline:${POSTGRES_PASSWORD:?set it in .env}@postgres/trunkline
    ADMIN_TOKEN: ${ADMIN_TOKEN:?set it in .env}
  volumes: ["./deploy/registry.yaml:/home/trunkline/registry.yaml:ro"]
  depends_on:
    postgres: {condition: service_healthy}

services:
  gateway:
    <<: *trunkline
    deploy: {replicas: 3}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8100/ready')"]
      interval: 10s
  worker:
    <<: *trunkline
    command: [trunkline, worker]
    deploy: {replicas: 2}
  nginx:
    image: nginx:1.28
    ports: ["127.0.0.1:8100:8100"]
    volumes: ["./deploy/nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    depends_on: [gateway]
  postgres:
    image: pgvector/pgvector:pg17
    environment:
      POSTGRES_USER: trunkline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, trunkline]
      interval: 5s
  # Temporal's development server. For production, run a Temporal cluster or use its cloud.
  temporal:
    image: temporalio/temporal
    command: [server, start-dev, --headless, --ip, 0.0.0.0, --db-filename, /home/temporal/temporal.db]
    volumes: ["temporal:/home/temporal"]

volumes:
  postgres:
  temporal:
