cmake_minimum_required(VERSION 3.25)
project(firmlog VERSION 0.1.0 LANGUAGES C CXX)

option(FIRMLOG_BUILD_TESTS "Build the tests" OFF)
option(FIRMLOG_BUILD_BENCHMARKS "Build the benchmarks" OFF)

include(cmake/Toolchain.cmake)

add_subdirectory(pmem)
add_subdirectory(common)
add_subdirectory(proto)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(cli)
include(cmake/Layers.cmake)

if(FIRMLOG_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(FIRMLOG_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
