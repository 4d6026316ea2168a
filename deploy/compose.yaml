# A stack to try on one machine: docker compose -f deploy/compose.yaml up --build
# Every port is published on loopback alone, since none of them asks for a password.
name: shoal

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    healthcheck:
      # Healthy once the input topic exists, without which the daemon does not start.
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --create --if-not-exists --topic edges
      interval: 1m
      timeout: 30s
      start_period: 2m
      start_interval: 5s

  shoal:
    build: {context: .., dockerfile: deploy/Dockerfile}
    restart: unless-stopped
    stop_grace_period: 2m
    depends_on:
      kafka: {condition: service_healthy}
    ports: ["127.0.0.1:9464:9464"]
    volumes: ["shoal:/var/lib/shoal"]
    environment:
      SHOAL_BOOTSTRAP_SERVERS: kafka:19092
      SHOAL_HTTP_HOST: 0.0.0.0
      SHOAL_WINDOW: ${SHOAL_WINDOW:-20s}

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro"]

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/shoal.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/shoal.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/shoal.json:ro
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/shoal.json

volumes:
  kafka:
  shoal:
