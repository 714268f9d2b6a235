find_package(Protobuf REQUIRED)
find_package(gRPC CONFIG REQUIRED)

add_library(firmlog_cluster_proto STATIC)
foreach(name etcd peer)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/${name})
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h
    COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR}
            --cpp_out ${CMAKE_CURRENT_BINARY_DIR}
            --grpc_out ${CMAKE_CURRENT_BINARY_DIR}
            --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
            ${name}.proto
    DEPENDS ${name}.proto)
  target_sources(firmlog_cluster_proto PRIVATE ${stem}.pb.cc ${stem}.grpc.pb.cc)
  # Generated messages have file-local names that clash in a unity build.
  set_source_files_properties(${stem}.pb.cc PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON)
endforeach()
target_include_directories(firmlog_cluster_proto SYSTEM PUBLIC
  ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(firmlog_cluster_proto PUBLIC
  gRPC::grpc++ protobuf::libprotobuf)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(firmlog_cluster STATIC ${sources})
target_link_libraries(firmlog_cluster
  PUBLIC firmlog_grpc_server firmlog_metrics firmlog_net firmlog_replication
  PRIVATE firmlog_cluster_proto firmlog_proto Threads::Threads)
