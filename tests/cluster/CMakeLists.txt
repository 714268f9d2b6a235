firmlog_test(cluster_test
  SOURCES backup_test.cc bad_state_test.cc commands_test.cc
          encoding_test.cc failover_test.cc full_disk_test.cc group_fixture.cc
          limits_test.cc membership_test.cc setup_test.cc stale_read_test.cc
          status_test.cc upgrade_test.cc
  LIBRARIES firmlog_client firmlog_cluster firmlog_cluster_proto firmlog_ring
            firmlog_test_rpc
  LABEL cluster)
add_dependencies(cluster_test firmlog_cli)
