firmlog_test(security_test
  SOURCES access_test.cc exposure_test.cc fixture.cc tls_test.cc
  LIBRARIES firmlog_client firmlog_grpc_server firmlog_test_rpc
  LABEL daemon)
add_dependencies(security_test firmlog_cli)
