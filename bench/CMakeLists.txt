add_executable(grpc_api_bench grpc_api_bench.cc)
target_link_libraries(grpc_api_bench PRIVATE firmlog_proto)

find_package(benchmark REQUIRED)
pkg_check_modules(LIBPMEMLOG REQUIRED IMPORTED_TARGET libpmemlog libpmem)
add_executable(poplog_bench poplog_bench.cc)
target_link_libraries(poplog_bench PRIVATE
  firmlog_pmem benchmark::benchmark PkgConfig::LIBPMEMLOG)
add_executable(page_store_bench page_store_bench.cc)
target_link_libraries(page_store_bench PRIVATE firmlog_pmem benchmark::benchmark)
