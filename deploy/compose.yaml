# Two brokers on one PostgreSQL, behind HAProxy. From this folder:
#   ADMIN_PASSWORD=… POSTGRES_PASSWORD=… docker compose up --build
# POSTGRES_PASSWORD goes into a URL, so keep it to letters and digits.
name: hoofbeat

x-broker: &broker
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    ADMIN_PASSWORD: ${ADMIN_PASSWORD:?Choose a password for the user admin}
    DATABASE_URL: postgres://hoofbeat:${POSTGRES_PASSWORD:?Choose a password for PostgreSQL}@postgres/hoofbeat
  volumes:
    - ./hoofbeat.postgres.yaml:/app/hoofbeat.yaml:ro
  depends_on:
    postgres:
      condition: service_healthy
  ulimits:
    nofile: 200000
  # More than drainMs.
  stop_grace_period: 30s
  restart: unless-stopped

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: hoofbeat
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Choose a password for PostgreSQL}
    volumes:
      - messages:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=hoofbeat]
      interval: 2s
      retries: 30
    restart: unless-stopped

  broker-a: *broker
  broker-b: *broker

  haproxy:
    image: haproxy:3.2
    volumes:
      - ../examples/failover/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
    # Nothing here has TLS, so only this machine may connect.
    ports:
      - 127.0.0.1:61614:61614
      - 127.0.0.1:61613:61613
      - 127.0.0.1:8161:8161
    # HAProxy looks up the brokers' addresses when it starts.
    depends_on:
      broker-a: { condition: service_started, restart: true }
      broker-b: { condition: service_started, restart: true }
    restart: unless-stopped

volumes:
  messages:
