# find_package(firmlog) defines firmlog::c, the C API, and firmlog::client, the
# C++ client. With COMPONENTS c it defines only the first, and needs no gRPC.

include(${CMAKE_CURRENT_LIST_DIR}/firmlog-c-targets.cmake)

if(CMAKE_CXX_COMPILER_LOADED AND NOT firmlog_FIND_COMPONENTS STREQUAL "c")
  include(CMakeFindDependencyMacro)
  find_dependency(Threads)
  find_dependency(absl)
  find_dependency(Protobuf)
  find_dependency(gRPC CONFIG)
  include(${CMAKE_CURRENT_LIST_DIR}/firmlog-client-targets.cmake)
endif()
