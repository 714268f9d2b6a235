# docs/operations.md says what to do about each of these.
groups:
  - name: firmlog
    rules:
      - alert: FirmlogDown
        expr: up{job="firmlog"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"

      - alert: FirmlogStalled
        expr: firmlog_sequencer_stall_seconds > 10
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has answered no request for over 10 seconds"

      - alert: FirmlogDiskFull
        expr: firmlog_disk_full == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses appends for lack of space"

      # A follower's not_leader is normal, and a full disk has its own alert.
      - alert: FirmlogNotReady
        expr: firmlog_refusing_appends{reason!~"not_leader|disk_full"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses every append as {{ $labels.reason }}"

      - alert: FirmlogCorruption
        expr: firmlog_corruptions_total > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has found damaged records"

      - alert: FirmlogRestarting
        expr: changes(process_start_time_seconds{job="firmlog"}[15m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in 15 minutes"

      - alert: FirmlogNotPowerSafe
        expr: firmlog_info{survives!="power loss"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} would lose acknowledged records in a power failure"

      - alert: FirmlogDiskFilling
        expr: |
          predict_linear(firmlog_archive_free_bytes[1h], 6 * 3600)
          < firmlog_journal_size_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will run out of space within 6 hours"

      - alert: FirmlogJournalFilling
        expr: firmlog_journal_used_bytes / firmlog_journal_size_bytes > 0.7
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Checkpoints on {{ $labels.instance }} do not keep up with appends"

      - alert: FirmlogSlowAppends
        expr: histogram_quantile(0.99, rate(firmlog_append_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of {{ $labels.transport }} appends on {{ $labels.instance }} take over 100 ms"

      - alert: FirmlogAppendsRefused
        expr: |
          rate(firmlog_append_refusals_total{
            reason=~"invalid_argument|too_large|quota_exceeded|limit_reached|permission_denied"
          }[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing appends as {{ $labels.reason }}"

      - alert: FirmlogLogNearQuota
        expr: firmlog_log_stored_bytes / firmlog_log_quota_bytes > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Log {{ $labels.log }} on {{ $labels.instance }} has used over 90% of its quota"

      - alert: FirmlogTierFailing
        expr: firmlog_tier_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The bucket of {{ $labels.instance }} is down or refuses, so its disk will fill"

      - alert: FirmlogNearLimit
        expr: firmlog_objects / firmlog_objects_limit > 0.8
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has over 80% of the {{ $labels.kind }} that it may have"

      - alert: FirmlogCursorStuck
        expr: |
          firmlog_cursor_lag_records{holds="true"} > 0
          and resets(firmlog_cursor_lag_records[5m]) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Cursor {{ $labels.cursor }} holds log {{ $labels.log }} and is not catching up"

      # The wait lets workers catch up with a burst, or with a log's history.
      - alert: FirmlogQueueBehind
        expr: firmlog_queue_oldest_age_seconds > 900
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Queue {{ $labels.queue }} of log {{ $labels.log }} has left a record unfinished for {{ $value | humanizeDuration }}"

      - alert: FirmlogQueueStopped
        expr: firmlog_queue_stopped == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Queue {{ $labels.queue }} of log {{ $labels.log }} cannot go on with some or all of its records"

      - alert: FirmlogDeadLetters
        expr: increase(firmlog_queue_dead_letters_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Queue {{ $labels.queue }} of log {{ $labels.log }} has new dead letters"

      - alert: FirmlogClockJumped
        expr: abs(firmlog_clock_offset_seconds) > 5 or firmlog_clock_skipped_seconds > 3600
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.instance }} has jumped, or is wrong"
