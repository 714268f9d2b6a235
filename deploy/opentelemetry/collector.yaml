# Sends the lines of some files to the log `otel`, and holds them while the daemon is away.
#
#   firmlogd --kafka-listen 127.0.0.1:9092 ...
#   firmlog create otel
#   otelcol-contrib --config collector.yaml --feature-gates stanza.synchronousLogEmitter
#
# Without that gate, a collector that is killed can lose lines that it has read but not yet queued.
# In an outage it may not stop until it is killed. That is safe, but can repeat a batch.

extensions:
  file_storage:
    directory: ${env:STATE_DIRECTORY:-/var/lib/otelcol-contrib}
    create_directory: true
    fsync: true

receivers:
  file_log:
    include: ["${env:LOG_FILES:-/var/log/app/*.log}"]
    start_at: beginning
    storage: file_storage
    retry_on_failure:
      enabled: true
      max_elapsed_time: 0

exporters:
  kafka:
    # For a group, list every member.
    brokers: ["127.0.0.1:9092"]
    logs:
      topic: otel
      # A record for each line, as a JSON string. `otlp_json` keeps the attributes, in batches.
      encoding: raw
    producer:
      # This makes the producer idempotent.
      required_acks: all
    # By default it drops a batch after five minutes.
    retry_on_failure:
      max_interval: 10s
      max_elapsed_time: 0
    sending_queue:
      storage: file_storage
      # In batches of up to 100 lines. When it is full, the lines wait in their files.
      queue_size: 100000
      block_on_overflow: true
      # More would change the order.
      num_consumers: 1

service:
  extensions: [file_storage]
  pipelines:
    logs:
      receivers: [file_log]
      exporters: [kafka]
