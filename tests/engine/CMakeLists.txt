add_library(firmlog_test_engine STATIC
  driver.cc model.cc simulated_workers.cc simulation.cc workload.cc)
target_link_libraries(firmlog_test_engine
  PUBLIC firmlog_engine firmlog_pmem_simulated firmlog_test_support)

firmlog_test(engine_test
  SOURCES clients_test.cc clock_test.cc commit_test.cc damage_test.cc entry_test.cc keys_test.cc
          meter_test.cc page_table_test.cc power_loss_test.cc reader_test.cc space_test.cc
          regex_test.cc search_test.cc state_room_test.cc
  LIBRARIES firmlog_test_engine
  LABEL engine)
firmlog_test(queue_test
  SOURCES queue_backlog_test.cc queue_leases_test.cc queue_power_loss_test.cc queue_table_test.cc
  LIBRARIES firmlog_test_engine
  LABEL engine)

firmlog_test(engine_threads_test
  SOURCES threads_test.cc
  LIBRARIES firmlog_test_engine
  LABEL threads)
