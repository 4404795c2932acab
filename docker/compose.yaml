# One job on two hosts, with two ranks on each. From the project's root:
#
#   make docker docker/keys
#   docker compose --file docker/compose.yaml run --rm --use-aliases first
#   docker compose --file docker/compose.yaml down

name: hvd_data

x-host: &host
  image: ${IMAGE:-hvd_data}
  pull_policy: never
  init: true
  shm_size: 2gb
  volumes:
    - ./keys:/keys:ro

services:
  first:
    <<: *host
    hostname: first
    command: horovodrun -np 4 -H first:2,second:2 python train.py
    depends_on:
      second:
        condition: service_healthy

  second:
    <<: *host
    hostname: second
    command: /usr/sbin/sshd -D -e
    healthcheck:
      test: ssh localhost true
      interval: 2s
      retries: 15
