# Jobyard on one machine. `./trial compose` writes the passwords to .env and starts it.

x-jobyard: &jobyard
  image: jobyard:0.1.0
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 40s
  networks: [bus, database]
  depends_on:
    migrate: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:9090/readyz')"]
    interval: 10s
    timeout: 5s
    start_period: 30s

x-addresses: &addresses
  JOBYARD_DATABASE_URL: postgresql://jobyard:${POSTGRES_PASSWORD:?run ./trial compose}@postgres:5432/jobyard
  JOBYARD_NATS_URL: nats://services:${NATS_PASSWORD_SERVICES:?run ./trial compose}@nats:4222

services:
  postgres:
    # Another major version cannot open this one's data.
    image: postgres:15-bookworm
    # A container's own 64 MB is too little for a large parallel query.
    shm_size: 512mb
    # Statements and the details of errors quote job arguments, which must stay out of logs.
    command: [postgres, --log_min_error_statement=panic, --log_error_verbosity=terse]
    environment:
      POSTGRES_USER: jobyard
      POSTGRES_DB: jobyard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run ./trial compose}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [database]
    restart: unless-stopped

  nats:
    image: nats:2.15-alpine
    command: [nats-server, --config=/etc/jobyard/users.conf, --jetstream, --store_dir=/data, --addr=0.0.0.0, --port=4222]
    environment:
      # Or Go lets the heap double before it collects: see docs/deploying.md#sizing-nats.
      GOMEMLIMIT: 2GiB
      NATS_PASSWORD_SERVICES: ${NATS_PASSWORD_SERVICES:?run ./trial compose}
      NATS_PASSWORD_SHOP_CLIENT: ${NATS_PASSWORD_SHOP_CLIENT:?run ./trial compose}
      NATS_PASSWORD_SHOP_EXECUTOR: ${NATS_PASSWORD_SHOP_EXECUTOR:?run ./trial compose}
      NATS_PASSWORD_BILLING_SUBSCRIBER: ${NATS_PASSWORD_BILLING_SUBSCRIBER:?run ./trial compose}
    volumes: ["./nats:/etc/jobyard:ro", "nats:/data"]
    networks: [bus]
    restart: unless-stopped

  migrate:
    <<: *jobyard
    build: {context: .., dockerfile: deploy/Dockerfile, target: jobyard}
    command: [migrate]
    environment: *addresses
    restart: "no"
    depends_on: [postgres, nats]
    healthcheck: {disable: true}

  settings-service:
    <<: *jobyard
    command: [settings-service, --probe-host=127.0.0.1, --probe-port=9090]
    environment:
      <<: *addresses
      JOBYARD_ADMIN_TOKEN: ${JOBYARD_ADMIN_TOKEN:?run ./trial compose}

  scheduler:
    <<: *jobyard
    command: [scheduler, --probe-host=127.0.0.1, --probe-port=9090]
    environment: *addresses

  overview-api:
    <<: *jobyard
    command: [overview-api, --host=0.0.0.0, --port=8080, --probe-host=127.0.0.1, --probe-port=9090]
    environment:
      <<: *addresses
      JOBYARD_ADMIN_TOKEN: ${JOBYARD_ADMIN_TOKEN:?run ./trial compose}
    ports: ["127.0.0.1:8080:8080"]

  shop-executor:
    <<: *jobyard
    image: jobyard-example:0.1.0
    build: {context: .., dockerfile: deploy/Dockerfile, target: jobyard-example}
    command: [executor, "shop:app", --grace=25s, --probe-host=127.0.0.1, --probe-port=9090]
    environment:
      JOBYARD_NATS_URL: nats://shop-executor:${NATS_PASSWORD_SHOP_EXECUTOR:?run ./trial compose}@nats:4222
    networks: [bus]

networks:
  bus: {}
  database: {internal: true}

volumes:
  postgres: {}
  nats: {}
