# Two replicas on one PostgreSQL, behind a proxy that obtains its own certificate. docs/teams.md has the steps.
name: norns

x-replica: &replica
  build:
    context: ../..
    dockerfile: config/deploy/Dockerfile
  environment:
    NORNS_DATABASE_URL: postgresql://norns:${POSTGRES_PASSWORD:?set it to letters and digits}@postgres/norns
    NORNS_ENCRYPTION_KEY: ${NORNS_ENCRYPTION_KEY:?set it to the contents of a hub.key}
    NORNS_PUBLIC_URL: https://${NORNS_HOST:?set it to the host name that people will use}
  depends_on:
    postgres:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 45s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: norns
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, norns]
      interval: 5s
      retries: 12
    restart: unless-stopped

  # A home holds settings, copies of git remotes, and the backup that a migration takes.
  hub-1:
    <<: *replica
    volumes: ["hub-1:/var/lib/norns"]
  hub-2:
    <<: *replica
    volumes: ["hub-2:/var/lib/norns"]

  proxy:
    image: caddy:2
    environment:
      NORNS_HOST: ${NORNS_HOST}
      NORNS_REPLICAS: hub-1:8765 hub-2:8765
    ports: ["80:80", "443:443"]
    volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro", "proxy:/data"]
    depends_on: [hub-1, hub-2]
    restart: unless-stopped

volumes:
  postgres:
  hub-1:
  hub-2:
  proxy:
