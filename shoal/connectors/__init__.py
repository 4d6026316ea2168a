"""The outside: Kafka, files, HTTP and the simulator."""
