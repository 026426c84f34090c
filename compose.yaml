# PROJECT is the folder of a recsys.yaml that has: store: {online: "${REDIS_URL}"}
#   docker compose run --rm recsys run recsys.yaml
#   docker compose up
services:
  recsys:
    build: .
    command: [serve, recsys.yaml, --host, 0.0.0.0, --workers, "2"]
    environment:
      RECSYS_TOKEN: ${RECSYS_TOKEN:?set it to a long random text}
      REDIS_URL: redis://redis:6379
    volumes: ["${PROJECT:?set it to the folder of your config}:/project"]
    ports: ["127.0.0.1:8000:8000"]
    depends_on: [redis]
  redis:
    image: redis:7
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: [redis:/data]
volumes:
  redis:
