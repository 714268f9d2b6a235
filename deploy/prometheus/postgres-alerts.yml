# For firmlog-postgres, scraped as the job firmlog-postgres. See docs/postgres.md.
groups:
  - name: firmlog-postgres
    rules:
      - alert: FirmlogPostgresDown
        expr: up{job="firmlog-postgres"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The receiver at {{ $labels.instance }} is down, so commits may be waiting"

      - alert: FirmlogPostgresLagging
        expr: firmlog_postgres_lag_seconds > 30
        labels: {severity: critical}
        annotations:
          summary: "The receiver at {{ $labels.instance }} is behind its source, or cut off"
