# For `promtool test rules`. In each, the instance "bad" must alert, but not too soon, and the
# others never.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  - name: FirmlogDown
    interval: 1m
    input_series:
      - series: 'up{instance="bad", job="firmlog"}'
        values: 1 0 0
      - series: 'up{instance="blip", job="firmlog"}'
        values: 1 1 0
      - series: 'up{instance="other", job="node"}'
        values: 0 0 0
    alert_rule_test:
      - {alertname: FirmlogDown, eval_time: 1m}
      - alertname: FirmlogDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, job: firmlog}
            exp_annotations:
              summary: bad does not answer scrapes

  - name: FirmlogStalled
    interval: 1m
    input_series:
      - series: 'firmlog_sequencer_stall_seconds{instance="bad"}'
        values: 1 61
      - series: 'firmlog_sequencer_stall_seconds{instance="blip"}'
        values: 0 1
    alert_rule_test:
      - {alertname: FirmlogStalled, eval_time: 0m}
      - alertname: FirmlogStalled
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations:
              summary: bad has answered no request for over 10 seconds

  - name: FirmlogDiskFull
    interval: 1m
    input_series:
      - series: 'firmlog_disk_full{instance="bad"}'
        values: 0 1
      - series: 'firmlog_disk_full{instance="good"}'
        values: 0 0
    alert_rule_test:
      - {alertname: FirmlogDiskFull, eval_time: 0m}
      - alertname: FirmlogDiskFull
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations:
              summary: bad refuses appends for lack of space

  - name: FirmlogNotReady
    interval: 1m
    input_series:
      - series: 'firmlog_refusing_appends{instance="bad", reason="no_leader"}'
        values: 1 1 1
      - series: 'firmlog_refusing_appends{instance="follower", reason="not_leader"}'
        values: 1 1 1
      - series: 'firmlog_refusing_appends{instance="restarted", reason="unavailable"}'
        values: 0 1 1
    alert_rule_test:
      - {alertname: FirmlogNotReady, eval_time: 1m}
      - alertname: FirmlogNotReady
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, reason: no_leader}
            exp_annotations:
              summary: bad refuses every append as no_leader

  - name: FirmlogCorruption
    interval: 1m
    input_series:
      - series: 'firmlog_corruptions_total{instance="bad"}'
        values: 0 1+0x60
      - series: 'firmlog_corruptions_total{instance="good"}'
        values: 0+0x61
    alert_rule_test:
      - {alertname: FirmlogCorruption, eval_time: 0m}
      - alertname: FirmlogCorruption
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations:
              summary: bad has found damaged records

  - name: FirmlogRestarting
    interval: 1m
    input_series:
      - series: 'process_start_time_seconds{instance="bad", job="firmlog"}'
        values: 1 2 3 4
      - series: 'process_start_time_seconds{instance="upgraded", job="firmlog"}'
        values: 1 2 2 2
    alert_rule_test:
      - {alertname: FirmlogRestarting, eval_time: 2m}
      - alertname: FirmlogRestarting
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, job: firmlog}
            exp_annotations:
              summary: bad has restarted 3 times in 15 minutes

  - name: FirmlogNotPowerSafe
    interval: 1m
    input_series:
      - series: 'firmlog_info{instance="bad", survives="process crash"}'
        values: 1+0x5
      - series: 'firmlog_info{instance="good", survives="power loss"}'
        values: 1+0x5
    alert_rule_test:
      - {alertname: FirmlogNotPowerSafe, eval_time: 4m}
      - alertname: FirmlogNotPowerSafe
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, survives: process crash}
            exp_annotations:
              summary: bad would lose acknowledged records in a power failure

  - name: FirmlogDiskFilling
    interval: 1m
    input_series:
      - series: 'firmlog_archive_free_bytes{instance="bad"}'
        values: 1000-2x20
      - series: 'firmlog_journal_size_bytes{instance="bad"}'
        values: 300+0x20
      - series: 'firmlog_archive_free_bytes{instance="slow"}'
        values: 1000-1x20
      - series: 'firmlog_journal_size_bytes{instance="slow"}'
        values: 300+0x20
    alert_rule_test:
      - {alertname: FirmlogDiskFilling, eval_time: 15m}
      - alertname: FirmlogDiskFilling
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: bad will run out of space within 6 hours

  - name: FirmlogJournalFilling
    interval: 1m
    input_series:
      - series: 'firmlog_journal_used_bytes{instance="bad"}'
        values: 75+0x2
      - series: 'firmlog_journal_size_bytes{instance="bad"}'
        values: 100+0x2
      - series: 'firmlog_journal_used_bytes{instance="busy"}'
        values: 75 20 75
      - series: 'firmlog_journal_size_bytes{instance="busy"}'
        values: 100+0x2
    alert_rule_test:
      - {alertname: FirmlogJournalFilling, eval_time: 1m}
      - alertname: FirmlogJournalFilling
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: Checkpoints on bad do not keep up with appends

  - name: FirmlogSlowAppends
    interval: 1m
    input_series:
      - series: 'firmlog_append_duration_seconds_bucket{instance="bad", transport="ring", le="0.1"}'
        values: 0+980x11
      - series: 'firmlog_append_duration_seconds_bucket{instance="bad", transport="ring", le="1"}'
        values: 0+1000x11
      - series: 'firmlog_append_duration_seconds_bucket{instance="bad", transport="ring", le="+Inf"}'
        values: 0+1000x11
      - series: 'firmlog_append_duration_seconds_bucket{instance="good", transport="ring", le="0.1"}'
        values: 0+995x11
      - series: 'firmlog_append_duration_seconds_bucket{instance="good", transport="ring", le="1"}'
        values: 0+1000x11
      - series: 'firmlog_append_duration_seconds_bucket{instance="good", transport="ring", le="+Inf"}'
        values: 0+1000x11
    alert_rule_test:
      - {alertname: FirmlogSlowAppends, eval_time: 10m}
      - alertname: FirmlogSlowAppends
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, transport: ring}
            exp_annotations:
              summary: Over 1% of ring appends on bad take over 100 ms

  - name: FirmlogAppendsRefused
    interval: 1m
    input_series:
      - series: 'firmlog_append_refusals_total{instance="bad", reason="quota_exceeded"}'
        values: 0+5x6
      - series: 'firmlog_append_refusals_total{instance="once", reason="too_large"}'
        values: 0 1+0x5
      - series: 'firmlog_append_refusals_total{instance="contended", reason="conflict"}'
        values: 0+5x6
    alert_rule_test:
      - {alertname: FirmlogAppendsRefused, eval_time: 5m}
      - alertname: FirmlogAppendsRefused
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, reason: quota_exceeded}
            exp_annotations:
              summary: bad keeps refusing appends as quota_exceeded

  - name: FirmlogLogNearQuota
    interval: 1m
    input_series:
      - series: 'firmlog_log_stored_bytes{instance="bad", log="orders"}'
        values: 91+0x5
      - series: 'firmlog_log_quota_bytes{instance="bad", log="orders"}'
        values: 100+0x5
      - series: 'firmlog_log_stored_bytes{instance="good", log="orders"}'
        values: 89+0x5
      - series: 'firmlog_log_quota_bytes{instance="good", log="orders"}'
        values: 100+0x5
      - series: 'firmlog_log_stored_bytes{instance="unlimited", log="orders"}'
        values: 1000+0x5
    alert_rule_test:
      - {alertname: FirmlogLogNearQuota, eval_time: 4m}
      - alertname: FirmlogLogNearQuota
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, log: orders}
            exp_annotations:
              summary: Log orders on bad has used over 90% of its quota

  - name: FirmlogTierFailing
    interval: 1m
    input_series:
      - series: 'firmlog_tier_failing{instance="bad"}'
        values: 1+0x5
      - series: 'firmlog_tier_failing{instance="brief"}'
        values: 1 1 0 0 1 1
    alert_rule_test:
      - {alertname: FirmlogTierFailing, eval_time: 4m}
      - alertname: FirmlogTierFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: The bucket of bad is down or refuses, so its disk will fill

  - name: FirmlogNearLimit
    interval: 1m
    input_series:
      - series: 'firmlog_objects{instance="bad", kind="log_keys"}'
        values: 10 81
      - series: 'firmlog_objects_limit{instance="bad", kind="log_keys"}'
        values: 100 100
      - series: 'firmlog_objects{instance="bad", kind="keys"}'
        values: 79 79
      - series: 'firmlog_objects_limit{instance="bad", kind="keys"}'
        values: 100 100
    alert_rule_test:
      - {alertname: FirmlogNearLimit, eval_time: 0m}
      - alertname: FirmlogNearLimit
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, kind: log_keys}
            exp_annotations:
              summary: bad has over 80% of the log_keys that it may have

  - name: FirmlogCursorStuck
    interval: 1m
    input_series:
      - series: 'firmlog_cursor_lag_records{instance="bad", log="orders", cursor="etl", holds="true"}'
        values: 5+1x30
      - series: 'firmlog_cursor_lag_records{instance="catching-up", log="orders", cursor="etl", holds="true"}'
        values: 100-1x30
      - series: 'firmlog_cursor_lag_records{instance="caught-up", log="orders", cursor="etl", holds="true"}'
        values: 0+0x30
      - series: 'firmlog_cursor_lag_records{instance="bookmark", log="orders", cursor="etl", holds="false"}'
        values: 5+1x30
    alert_rule_test:
      - {alertname: FirmlogCursorStuck, eval_time: 29m}
      - alertname: FirmlogCursorStuck
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, log: orders, cursor: etl, holds: "true"}
            exp_annotations:
              summary: Cursor etl holds log orders and is not catching up

  - name: FirmlogQueueBehind
    interval: 1m
    input_series:
      - series: 'firmlog_queue_oldest_age_seconds{instance="bad", log="orders", queue="ship"}'
        values: 960+60x15
      - series: 'firmlog_queue_oldest_age_seconds{instance="caught-up", log="orders", queue="ship"}'
        values: 86400-5700x14 0
      - series: 'firmlog_queue_oldest_age_seconds{instance="bursts", log="orders", queue="ship"}'
        values: 1000+0x6 10 1000+0x7
      - series: 'firmlog_queue_oldest_age_seconds{instance="steady", log="orders", queue="ship"}'
        values: 600+0x15
    alert_rule_test:
      - {alertname: FirmlogQueueBehind, eval_time: 14m}
      - alertname: FirmlogQueueBehind
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, log: orders, queue: ship}
            exp_annotations:
              summary: Queue ship of log orders has left a record unfinished for 31m 0s

  - name: FirmlogQueueStopped
    interval: 1m
    input_series:
      - series: 'firmlog_queue_stopped{instance="bad", log="orders", queue="ship"}'
        values: 1 1 1
      - series: 'firmlog_queue_stopped{instance="blip", log="orders", queue="ship"}'
        values: 1 0 1
      - series: 'firmlog_queue_stopped{instance="well", log="orders", queue="ship"}'
        values: 0 0 0
    alert_rule_test:
      - {alertname: FirmlogQueueStopped, eval_time: 1m}
      - alertname: FirmlogQueueStopped
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, log: orders, queue: ship}
            exp_annotations:
              summary: Queue ship of log orders cannot go on with some or all of its records

  - name: FirmlogDeadLetters
    interval: 1m
    input_series:
      - series: 'firmlog_queue_dead_letters_total{instance="bad", log="orders", queue="ship"}'
        values: 0 0 1+0x18
      - series: 'firmlog_queue_dead_letters_total{instance="long-ago", log="orders", queue="ship"}'
        values: 7+0x20
      - series: 'firmlog_queue_dead_letters_total{instance="new-leader", log="orders", queue="ship"}'
        values: _ 7+0x19
      - series: 'firmlog_queue_dead_letters_total{instance="created-anew", log="orders", queue="ship"}'
        values: 7 0+0x19
    alert_rule_test:
      - {alertname: FirmlogDeadLetters, eval_time: 1m}
      - alertname: FirmlogDeadLetters
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, log: orders, queue: ship}
            exp_annotations:
              summary: Queue ship of log orders has new dead letters
      - {alertname: FirmlogDeadLetters, eval_time: 20m}

  - name: FirmlogClockJumped
    interval: 1m
    input_series:
      - series: 'firmlog_clock_offset_seconds{instance="behind"}'
        values: -60+0x1
      - series: 'firmlog_clock_offset_seconds{instance="blip"}'
        values: 0 60
      - series: 'firmlog_clock_skipped_seconds{instance="ahead"}'
        values: 86400+0x1
      - series: 'firmlog_clock_skipped_seconds{instance="rebooted"}'
        values: 120+0x1
    alert_rule_test:
      - {alertname: FirmlogClockJumped, eval_time: 0m}
      - alertname: FirmlogClockJumped
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, instance: behind}
            exp_annotations:
              summary: The clock of behind has jumped, or is wrong
          - exp_labels: {severity: warning, instance: ahead}
            exp_annotations:
              summary: The clock of ahead has jumped, or is wrong
