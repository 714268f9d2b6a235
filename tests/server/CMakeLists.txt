add_library(firmlog_test_rpc STATIC rpc.cc)
target_link_libraries(firmlog_test_rpc PUBLIC firmlog_test_daemon firmlog_proto)

# One program, since each takes long to parse gRPC's headers.
file(GLOB sources CONFIGURE_DEPENDS *_test.cc ../security/*.cc)
firmlog_test(server_test
  SOURCES ${sources} ../ring/daemon_test.cc
  LIBRARIES firmlog_client firmlog_grpc_server firmlog_pmem
            firmlog_test_ring firmlog_test_rpc
  LABEL daemon)
add_dependencies(server_test firmlog_cli)
