# The configuration of the image and of the systemd unit. Set the variables, or replace the file.
source:
  type: kafka
  bootstrap_servers: "${SHOAL_BOOTSTRAP_SERVERS:-127.0.0.1:9092}"
  topic: "${SHOAL_SOURCE_TOPIC:-edges}"
window:
  size: "${SHOAL_WINDOW:-20s}"
sink:
  type: kafka
  topic: "${SHOAL_SINK_TOPIC:-communities}"
checkpoint:
  path: /var/lib/shoal/checkpoints
  every: 30s
http:
  host: "${SHOAL_HTTP_HOST:-127.0.0.1}"
  port: 9464
