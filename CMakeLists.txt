cmake_minimum_required(VERSION 3.25)
# scripts/generate copies the version to the manifests that need their own.
project(firmlog VERSION 0.2.0 LANGUAGES C CXX)

option(FIRMLOG_BUILD_TESTS "Build the tests" OFF)
option(FIRMLOG_BUILD_BENCHMARKS "Build the benchmarks" OFF)

include(cmake/Toolchain.cmake)
include(cmake/Precompile.cmake)

add_subdirectory(pmem)
add_subdirectory(common)
add_subdirectory(net)
add_subdirectory(proto)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(command)
add_subdirectory(cli)
add_subdirectory(postgres)
include(cmake/Layers.cmake)
firmlog_precompile(product_headers
  firmlog_pmem firmlog_pmem_simulated firmlog_common firmlog_net firmlog_proto firmlog_engine
  firmlog_s3 firmlog_tools firmlog_replication firmlog_security firmlog_metrics firmlog_grpc_server
  firmlog_ring_server firmlog_cluster_proto firmlog_cluster firmlog_ring firmlog_client
  firmlog_command)

if(FIRMLOG_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(FIRMLOG_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
