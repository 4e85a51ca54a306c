# fundusd with PostgreSQL. Put these in deploy/.env, then run `docker compose up -d` here:
#   POSTGRES_PASSWORD=...
#   ALLOWED_SENDERS=PACS@192.0.2.10
#   DESTINATIONS=PACS@192.0.2.10:104
#   TIME_ZONE=Europe/London
# With NVIDIA GPUs: docker compose -f compose.yaml -f compose.gpu.yaml up -d
name: fundusd

services:
  fundusd:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      FUNDUSD_DATABASE_URL: postgresql://fundusd@postgres/fundusd
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
      FUNDUSD_HOST: 0.0.0.0
      FUNDUSD_ALLOWED_SENDERS: ${ALLOWED_SENDERS:?set ALLOWED_SENDERS to AE@ADDRESS}
      FUNDUSD_DESTINATIONS: ${DESTINATIONS:-}
      FUNDUSD_TIME_ZONE: ${TIME_ZONE:?set TIME_ZONE}
      FUNDUSD_HTTP_HOST: 0.0.0.0
      # The gateway below, through which the host's loopback arrives.
      FUNDUSD_HTTP_PROXIES: 172.28.112.1
    ports:
      - "11112:11112"
      - "127.0.0.1:8112:8112"
    networks: [front, database]
    volumes:
      - data:/var/lib/fundusd
      # For `fundusd backup /backup`. Better, a folder on another disk that belongs to user 999.
      - backup:/backup
    read_only: true
    tmpfs: ["/tmp:exec"]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true
    restart: unless-stopped
    stop_grace_period: 30s
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: fundusd
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    networks: [database]
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=fundusd]
      interval: 5s
    restart: unless-stopped

networks:
  front:
    ipam:
      config:
        - subnet: 172.28.112.0/24
          gateway: 172.28.112.1
  database:
    internal: true

volumes:
  backup:
  data:
  database:
