find_package(Protobuf REQUIRED)
find_package(gRPC CONFIG REQUIRED)

set(proto firmlog/v1/firmlog.proto)
set(stem ${CMAKE_CURRENT_BINARY_DIR}/firmlog/v1/firmlog)
add_custom_command(
  OUTPUT ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR}
          --cpp_out ${CMAKE_CURRENT_BINARY_DIR}
          --grpc_out ${CMAKE_CURRENT_BINARY_DIR}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> ${proto}
  DEPENDS ${proto})

add_library(firmlog_proto STATIC convert.cc convert_queues.cc
  ${stem}.pb.cc ${stem}.grpc.pb.cc)
target_include_directories(firmlog_proto SYSTEM PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
target_link_libraries(firmlog_proto PUBLIC
  firmlog_common absl::synchronization gRPC::grpc++ protobuf::libprotobuf)
