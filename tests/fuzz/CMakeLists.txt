pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
add_library(firmlog_fuzz_targets STATIC
  file_targets.cc history_targets.cc http2_target.cc kafka_targets.cc peer_target.cc
  ring_target.cc sample_store.cc text_target.cc wire_target.cc)
target_link_libraries(firmlog_fuzz_targets PUBLIC
  firmlog_test_engine firmlog_tools firmlog_ring_server firmlog_cluster
  firmlog_cluster_proto firmlog_grpc_server firmlog_kafka_server firmlog_proto
  PkgConfig::ZSTD)

firmlog_test(mutation_test
  SOURCES mutation_test.cc
  LIBRARIES firmlog_fuzz_targets
  LABEL fuzz)
target_compile_definitions(mutation_test PRIVATE
  FIRMLOG_FOUND="${CMAKE_CURRENT_SOURCE_DIR}/found")

# An object, so that it is linted where there is no libFuzzer.
add_library(firmlog_fuzzer_main OBJECT fuzzer_main.cc)
target_link_libraries(firmlog_fuzzer_main PUBLIC firmlog_fuzz_targets)
if(FIRMLOG_SANITIZE MATCHES fuzzer)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE firmlog_fuzzer_main)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
