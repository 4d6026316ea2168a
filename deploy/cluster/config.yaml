# The daemon's configuration in compose.yaml. The workers reach the broker and the checkpoints too.
source: {type: kafka, bootstrap_servers: "kafka:19092", topic: edges}
window: {size: "${SHOAL_WINDOW:-20s}"}
tracker: {shards: 4, scheduler: "tls://scheduler:8786", memory_mib: 8192}
sink: {type: kafka, topic: communities}
checkpoint: {path: /var/lib/shoal/checkpoints, every: 2m}
http: {host: 0.0.0.0, port: 9464}
