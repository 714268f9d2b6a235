# For `promtool test rules`. In each, "bad" must alert, but not too soon, and the others never.
rule_files: [../../deploy/prometheus/replication-alerts.yml]
evaluation_interval: 1m
tests:
  - name: FirmlogGroupNotServing
    interval: 1m
    input_series:
      - series: 'firmlog_replica_serving{group="bad", member="a"}'
        values: 1 0 0
      - series: 'firmlog_replica_serving{group="bad", member="b"}'
        values: 0 0 0
      - series: 'firmlog_replica_serving{group="good", member="a"}'
        values: 1 0 0
      - series: 'firmlog_replica_serving{group="good", member="b"}'
        values: 0 0 1
    alert_rule_test:
      - {alertname: FirmlogGroupNotServing, eval_time: 1m}
      - alertname: FirmlogGroupNotServing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, group: bad}
            exp_annotations:
              summary: The group bad takes no appends

  - name: FirmlogGroupDegraded
    interval: 1m
    input_series:
      - series: 'firmlog_replica_in_sync_members{group="bad"}'
        values: 2x5
      - series: 'firmlog_replica_members{group="bad"}'
        values: 3x5
      - series: 'firmlog_replica_leader{group="bad"}'
        values: 1x5
      - series: 'firmlog_replica_in_sync_members{group="good"}'
        values: 3x5
      - series: 'firmlog_replica_members{group="good"}'
        values: 3x5
      - series: 'firmlog_replica_leader{group="good"}'
        values: 1x5
      - series: 'firmlog_replica_in_sync_members{group="removed"}'
        values: 2x5
      - series: 'firmlog_replica_members{group="removed"}'
        values: 3x5
      - series: 'firmlog_replica_leader{group="removed"}'
        values: 0x5
    alert_rule_test:
      - {alertname: FirmlogGroupDegraded, eval_time: 4m}
      - alertname: FirmlogGroupDegraded
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, group: bad}
            exp_annotations:
              summary: The group bad has only 2 members in sync

  - name: FirmlogFollowerLagging
    interval: 1m
    input_series:
      - series: 'firmlog_replica_lag_seconds{group="g", follower="bad"}'
        values: 1x5
      - series: 'firmlog_replica_lag_seconds{group="g", follower="good"}'
        values: 0.1 0.1 2 0.1 0.1 0.1
    alert_rule_test:
      - {alertname: FirmlogFollowerLagging, eval_time: 4m}
      - alertname: FirmlogFollowerLagging
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, group: g, follower: bad}
            exp_annotations:
              summary: bad of the group g does not keep up

  - name: FirmlogFrequentElections
    interval: 1m
    input_series:
      - series: 'firmlog_replica_epoch{group="bad"}'
        values: 2x15 9
      - series: 'firmlog_replica_epoch{group="upgraded"}'
        values: 2x13 3 4 5
    alert_rule_test:
      - {alertname: FirmlogFrequentElections, eval_time: 15m}
      - alertname: FirmlogFrequentElections
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, group: bad}
            exp_annotations:
              summary: The group bad keeps changing its leader

  - name: FirmlogEtcdUnreachable
    interval: 1m
    input_series:
      - series: 'firmlog_replica_etcd_reachable{group="g", member="bad"}'
        values: 0x2
      - series: 'firmlog_replica_suspect{group="g", member="bad"}'
        values: 0x2
      - series: 'firmlog_replica_etcd_reachable{group="g", member="blip"}'
        values: 1 0 0
      - series: 'firmlog_replica_suspect{group="g", member="blip"}'
        values: 0x2
      - series: 'firmlog_replica_etcd_reachable{group="g", member="copying"}'
        values: 0x2
      - series: 'firmlog_replica_suspect{group="g", member="copying"}'
        values: 1x2
    alert_rule_test:
      - {alertname: FirmlogEtcdUnreachable, eval_time: 1m}
      - alertname: FirmlogEtcdUnreachable
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, group: g, member: bad}
            exp_annotations:
              summary: bad of the group g cannot reach etcd

  - name: FirmlogEtcdFaulty
    interval: 1m
    input_series:
      - series: 'firmlog_replica_etcd_faulty{group="g", member="bad"}'
        values: 1x1
      - series: 'firmlog_replica_etcd_faulty{group="g", member="blip"}'
        values: 0 1
    alert_rule_test:
      - {alertname: FirmlogEtcdFaulty, eval_time: 0m}
      - alertname: FirmlogEtcdFaulty
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, group: g, member: bad}
            exp_annotations:
              summary: bad of the group g could not fail over with this etcd
