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

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(firmlog_grpc_server STATIC ${sources})
target_link_libraries(firmlog_grpc_server
  PUBLIC firmlog_common firmlog_engine
  PRIVATE firmlog_health_proto firmlog_proto gRPC::grpc++_reflection Threads::Threads)
target_link_libraries(firmlog_grpc_server PUBLIC firmlog_metrics firmlog_security)
