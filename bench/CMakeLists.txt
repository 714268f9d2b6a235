add_executable(grpc_api_bench grpc_api_bench.cc)
target_link_libraries(grpc_api_bench PRIVATE firmlog_proto)

find_package(benchmark REQUIRED)
pkg_check_modules(LIBPMEMLOG REQUIRED IMPORTED_TARGET libpmemlog libpmem)
add_executable(poplog_bench poplog_bench.cc)
target_link_libraries(poplog_bench PRIVATE
  firmlog_pmem benchmark::benchmark PkgConfig::LIBPMEMLOG)
add_executable(page_store_bench page_store_bench.cc)
target_link_libraries(page_store_bench PRIVATE firmlog_pmem benchmark::benchmark)

pkg_check_modules(LIBPMEM REQUIRED IMPORTED_TARGET libpmem)
add_executable(ring_bench ring_baselines.cc ring_bench.cc
  ../tests/support/daemon.cc ../tests/support/process.cc)
target_link_libraries(ring_bench PRIVATE
  firmlog_c firmlog_client PkgConfig::LIBPMEM Threads::Threads)
if(TARGET firmlogd)
  add_dependencies(ring_bench firmlogd)
endif()

add_executable(state_bench state_bench.cc)
target_link_libraries(state_bench PRIVATE firmlog_engine)

add_subdirectory(peers)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_subdirectory(papers)
  pkg_check_modules(LIBURING REQUIRED IMPORTED_TARGET liburing)
  add_executable(trials_bench trials_bench.cc)
  target_link_libraries(trials_bench PRIVATE
    firmlog_grpc_server firmlog_proto PkgConfig::LIBPMEM PkgConfig::LIBURING)
endif()
