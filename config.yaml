# Tracks a simulated network whose members drift. It needs no broker.
# docs/configuration.md has every key. For Kafka, use these instead:
#
#   source: {type: kafka, bootstrap_servers: "127.0.0.1:9092", topic: edges}
#   sink: {type: kafka, topic: communities}
#   checkpoint: {path: ./checkpoints, every: 30s}

source: {type: simulator, nodes: 400, k: 5, degree: 6, drift: 0.002}
window: {size: 1s}
sink: {type: csv}   # changed labels, on standard output
http: {port: 9464}  # the live page at /, /metrics, /healthz, /readyz
