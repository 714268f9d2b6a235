firmlog_test(cli_test
  SOURCES append_json_test.cc append_test.cc bench_test.cc cli_fixture.cc
          commands_test.cc faults_test.cc probe_test.cc read_test.cc
          search_test.cc usage_test.cc
          paths_test.cc queue_test.cc waiting_test.cc work_test.cc
          ../recover/daemon_test.cc
  LIBRARIES firmlog_engine firmlog_test_daemon GTest::gmock
  LABEL cli)
target_compile_definitions(cli_test PRIVATE
  FIRMLOG_TEST_COMPILER="${CMAKE_CXX_COMPILER}")
add_dependencies(cli_test firmlog_cli)
# A sanitized program lets nothing be preloaded.
if(NOT FIRMLOG_SANITIZE)
  add_library(bad_sector MODULE ../recover/bad_sector.c)
  add_dependencies(cli_test bad_sector)
  target_compile_definitions(cli_test PRIVATE
    FIRMLOG_TEST_BAD_SECTOR="$<TARGET_FILE:bad_sector>")
endif()
