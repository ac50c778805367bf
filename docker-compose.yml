# `docker compose up` runs the API and a worker on one volume.
# The `cluster` profile adds PostgreSQL and S3, which the two use once .env holds their secrets:
# see docs/deployment.md.
name: fernery

x-fernery: &fernery
  build: .
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 60s
  volumes: ["data:/data"]
  environment:
    FERNERY_API_KEY: ${FERNERY_API_KEY:-}
    FERNERY_DATABASE_URL: ${CLUSTER_POSTGRES_PASSWORD:+postgresql://fernery:${CLUSTER_POSTGRES_PASSWORD}@postgres/fernery}
    FERNERY_BLOB_URL: ${CLUSTER_S3_SECRET:+s3://fernery}
    AWS_ENDPOINT: http://s3:8333
    AWS_ALLOW_HTTP: "true"
    AWS_ACCESS_KEY_ID: fernery
    AWS_SECRET_ACCESS_KEY: ${CLUSTER_S3_SECRET:-}
  depends_on:
    postgres: { condition: service_healthy, required: false }
    s3: { condition: service_healthy, required: false }

services:
  api:
    <<: *fernery
    command: [serve, --host, 0.0.0.0, --workers, "0"]
    ports: ["127.0.0.1:${FERNERY_PORT:-8000}:8000"]

  worker:
    <<: *fernery
    command: [worker]
    healthcheck: { disable: true } # it serves nothing; the API's /readyz counts the live workers

  postgres:
    profiles: [cluster]
    image: docker.io/library/postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: fernery
      POSTGRES_PASSWORD: ${CLUSTER_POSTGRES_PASSWORD:-} # without one, it refuses to start
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=fernery]
      interval: 2s
      retries: 30

  s3:
    profiles: [cluster]
    image: docker.io/chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 port, which asks for the key, is open to the other containers.
    entrypoint: [sh, -c]
    command:
      - >-
        : "$${AWS_SECRET_ACCESS_KEY:?Set CLUSTER_S3_SECRET in .env}";
        exec weed server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
        -master.volumeSizeLimitMB=1024 -volume.max=0 -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: fernery
      AWS_SECRET_ACCESS_KEY: ${CLUSTER_S3_SECRET:-}
    volumes: ["s3:/data"]
    healthcheck:
      test: [CMD, wget, --quiet, --output-document=/dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 2s
      retries: 45

volumes:
  data:
  postgres:
  s3:
