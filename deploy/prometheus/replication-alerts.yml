# For replicated groups. docs/replication.md says what to do about each of these.
groups:
  - name: firmlog-replication
    rules:
      - alert: FirmlogGroupNotServing
        expr: max by (group) (firmlog_replica_serving) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The group {{ $labels.group }} takes no appends"

      - alert: FirmlogGroupDegraded
        expr: firmlog_replica_in_sync_members < firmlog_replica_members and firmlog_replica_leader == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The group {{ $labels.group }} has only {{ $value }} members in sync"

      - alert: FirmlogFollowerLagging
        expr: firmlog_replica_lag_seconds > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.follower }} of the group {{ $labels.group }} does not keep up"

      - alert: FirmlogFrequentElections
        expr: max by (group) (delta(firmlog_replica_epoch[15m])) > 4
        labels: {severity: warning}
        annotations:
          summary: "The group {{ $labels.group }} keeps changing its leader"

      - alert: FirmlogEtcdUnreachable
        expr: firmlog_replica_etcd_reachable == 0 and firmlog_replica_suspect == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} of the group {{ $labels.group }} cannot reach etcd"

      - alert: FirmlogEtcdFaulty
        expr: firmlog_replica_etcd_faulty == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.member }} of the group {{ $labels.group }} could not fail over with this etcd"
