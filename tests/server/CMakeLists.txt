add_library(firmlog_test_rpc STATIC rpc.cc)
target_link_libraries(firmlog_test_rpc PUBLIC firmlog_test_daemon firmlog_proto)

firmlog_test(server_test
  SOURCES flow_test.cc full_disk_test.cc grpcurl_test.cc lifecycle_test.cc
          read_test.cc service_test.cc session_test.cc start_test.cc
  LIBRARIES firmlog_pmem firmlog_test_ring firmlog_test_rpc firmlog_health_proto
  LABEL daemon)
