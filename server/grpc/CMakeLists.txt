find_package(Protobuf REQUIRED)

# The services that gRPC defines for every server.
add_library(firmlog_standard_proto OBJECT)
foreach(name health reflection reflection_v1alpha)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/${name}.pb)
  add_custom_command(
    OUTPUT ${stem}.cc ${stem}.h
    COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR}
            --cpp_out ${CMAKE_CURRENT_BINARY_DIR} ${name}.proto
    DEPENDS ${name}.proto)
  target_sources(firmlog_standard_proto PRIVATE ${stem}.cc)
endforeach()
# Generated messages have file-local names that clash in a unity build.
set_target_properties(firmlog_standard_proto PROPERTIES UNITY_BUILD OFF)
target_include_directories(firmlog_standard_proto SYSTEM PUBLIC
  ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(firmlog_standard_proto PUBLIC protobuf::libprotobuf)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(firmlog_grpc_server STATIC ${sources})
target_link_libraries(firmlog_grpc_server
  PUBLIC firmlog_common firmlog_engine firmlog_metrics firmlog_net firmlog_security
         firmlog_standard_proto firmlog_wire
  PRIVATE firmlog_proto Threads::Threads
  # The linker would not take from an archive one that only declares a service.
  INTERFACE $<TARGET_OBJECTS:firmlog_standard_proto>)
# In a unity build, GCC objects to the file-local types in a coroutine's frame.
target_compile_options(firmlog_grpc_server PRIVATE
  $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
