# Adds a Dask scheduler and four workers to ../compose.yaml, and puts the graph on them.
# docs/shards.md has the commands. Paths here count from deploy/, as Compose has it for an overlay.
x-dask: &dask
  build: {context: .., dockerfile: deploy/Dockerfile}
  entrypoint: [dask]
  restart: unless-stopped
  healthcheck: {disable: true}
  secrets: [dask.pem]
  volumes:
    - ./cluster/dask.yaml:/etc/dask/dask.yaml:ro
    - shoal:/var/lib/shoal

services:
  scheduler:
    <<: *dask
    command: scheduler --protocol tls --interface eth0 --port 8786 --dashboard-address 0.0.0.0:8787
    ports: ["127.0.0.1:8787:8787"]

  worker:
    <<: *dask
    command: >-
      worker tls://scheduler:8786 --protocol tls --interface eth0 --nthreads 1 --no-nanny
      --memory-limit 0 --no-dashboard --dashboard-address 127.0.0.1:0
    depends_on: [scheduler]
    deploy: {replicas: 4}

  shoal:
    depends_on:
      worker: {condition: service_started}
    secrets: [dask.pem]
    volumes:
      - ./cluster/dask.yaml:/etc/dask/dask.yaml:ro
      - ./cluster/config.yaml:/etc/shoal/config.yaml:ro

secrets:
  dask.pem: {file: ./cluster/dask.pem}
