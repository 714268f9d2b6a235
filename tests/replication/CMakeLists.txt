firmlog_test(replication_test
  SOURCES election_test.cc follower_test.cc group_drills.cc group_faults.cc
          group_history.cc group_simulation.cc group_test.cc
          leader_test.cc seeder_test.cc simulated_clients.cc simulated_member.cc
  LIBRARIES firmlog_replication firmlog_test_engine firmlog_tools
  LABEL engine)
