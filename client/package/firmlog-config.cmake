# find_package(firmlog) defines firmlog::c, the C API, and firmlog::client, the
# C++ client. With COMPONENTS c it defines only the first, and needs no gRPC.

include(${CMAKE_CURRENT_LIST_DIR}/firmlog-c-targets.cmake)

if(CMAKE_CXX_COMPILER_LOADED AND NOT firmlog_FIND_COMPONENTS STREQUAL "c")
  include(CMakeFindDependencyMacro)
  find_dependency(Threads)
  find_dependency(absl)
  find_dependency(OpenSSL)
  # A newer protobuf has a package of its own, which knows that it needs abseil.
  find_package(Protobuf CONFIG QUIET)
  if(NOT Protobuf_FOUND)
    find_dependency(Protobuf)
  endif()
  find_dependency(gRPC CONFIG)
  include(${CMAKE_CURRENT_LIST_DIR}/firmlog-client-targets.cmake)
endif()
