firmlog_test(recover_simulated_test
  SOURCES snapshot_test.cc
  LIBRARIES firmlog_test_engine
  LABEL recover)
