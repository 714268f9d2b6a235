firmlog_test(security_test
  SOURCES access_test.cc cursor_test.cc exposure_test.cc fixture.cc local_users_test.cc
          tls_test.cc
  LIBRARIES firmlog_client firmlog_grpc_server firmlog_test_rpc
  LABEL daemon)
add_dependencies(security_test firmlog_cli)
