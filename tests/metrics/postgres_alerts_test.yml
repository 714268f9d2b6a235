# For `promtool test rules`. In each, "bad" must alert, but not too soon, and the others never.
rule_files: [../../deploy/prometheus/postgres-alerts.yml]
evaluation_interval: 1m
tests:
  - name: FirmlogPostgresDown
    interval: 1m
    input_series:
      - series: 'up{job="firmlog-postgres", instance="bad"}'
        values: 1 0 0
      - series: 'up{job="firmlog-postgres", instance="good"}'
        values: 1 0 1
      - series: 'up{job="other", instance="other"}'
        values: 0 0 0
    alert_rule_test:
      - {alertname: FirmlogPostgresDown, eval_time: 1m}
      - alertname: FirmlogPostgresDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: firmlog-postgres, instance: bad}
            exp_annotations:
              summary: The receiver at bad is down, so commits may be waiting

  - name: FirmlogPostgresLagging
    interval: 1m
    input_series:
      - series: 'firmlog_postgres_lag_seconds{instance="bad"}'
        values: 20 80
      - series: 'firmlog_postgres_lag_seconds{instance="good"}'
        values: 20 0
    alert_rule_test:
      - {alertname: FirmlogPostgresLagging, eval_time: 0m}
      - alertname: FirmlogPostgresLagging
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations:
              summary: The receiver at bad is behind its source, or cut off
