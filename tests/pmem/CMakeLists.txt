firmlog_test(pmem_test
  SOURCES control_block_test.cc digest_test.cc file_header_test.cc
          group_barrier_test.cc page_store_test.cc poplog_test.cc
          real_medium_test.cc simulated_medium_test.cc
  LIBRARIES firmlog_pmem firmlog_test_support
  LABEL pmem)
set_target_properties(pmem_test PROPERTIES
  UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
