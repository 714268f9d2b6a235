firmlog_test(engine_test
  SOURCES driver.cc model.cc simulation.cc workload.cc power_loss_test.cc
  LIBRARIES firmlog_engine firmlog_test_support
  LABEL engine)
