find_package(Protobuf REQUIRED)
find_package(gRPC CONFIG REQUIRED)

set(health ${CMAKE_CURRENT_BINARY_DIR}/health.pb)
add_custom_command(
  OUTPUT ${health}.cc ${health}.h
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR}
          --cpp_out ${CMAKE_CURRENT_BINARY_DIR} health.proto
  DEPENDS health.proto)
add_library(firmlog_health_proto STATIC ${health}.cc)
target_include_directories(firmlog_health_proto SYSTEM PUBLIC
  ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(firmlog_health_proto PUBLIC protobuf::libprotobuf)

add_library(firmlog_grpc_server STATIC
  append_gate.cc backup_call.cc call.cc event_loop.cc grpc_server.cc health.cc read_budget.cc read_call.cc
  session_call.cc unary_calls.cc unary_methods.cc wire.cc worker_pool.cc)
target_link_libraries(firmlog_grpc_server
  PUBLIC firmlog_common firmlog_engine
  PRIVATE firmlog_health_proto firmlog_proto gRPC::grpc++_reflection Threads::Threads)
target_sources(firmlog_grpc_server PRIVATE access.cc entrances.cc known_fields.cc refusal_server.cc)
target_link_libraries(firmlog_grpc_server PUBLIC firmlog_metrics firmlog_security)
