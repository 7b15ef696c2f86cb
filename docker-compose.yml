# docker compose up --build
# docker compose exec worker ebbtide run -- echo hi
#
# Only Flower is published, on loopback. Set FLOWER_BASIC_AUTH=user:password to change its login.

x-ebbtide: &ebbtide
  build: .
  init: true
  restart: unless-stopped
  depends_on:
    redis: {condition: service_healthy}
  environment: &environment
    EBBTIDE_CONFIG: /etc/ebbtide.yaml
    # The local pool belongs to this name, which outlives the container.
    EBBTIDE_HOST: compose-worker
  volumes:
    - ./deploy/compose.ebbtide.yaml:/etc/ebbtide.yaml:ro

services:
  redis:
    image: redis:8
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    restart: unless-stopped
    volumes: ["redis:/data"]
    healthcheck: {test: [CMD, redis-cli, ping], interval: 2s}

  worker:
    <<: *ebbtide
    command: [worker]
    # A fixed name forbids a second replica, which could not see this one's local instances.
    container_name: ebbtide-worker

  beat:
    <<: *ebbtide
    command: [beat]

  gateway:
    <<: *ebbtide
    command: [gateway]

  flower:
    <<: *ebbtide
    command: [flower]
    environment:
      <<: *environment
      FLOWER_BASIC_AUTH: ${FLOWER_BASIC_AUTH:-ebbtide:ebbtide}
    ports: ["127.0.0.1:5555:5555"]

volumes:
  redis:
