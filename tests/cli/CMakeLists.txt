firmlog_test(cli_test
  SOURCES append_test.cc bench_test.cc cli_fixture.cc commands_test.cc
          faults_test.cc probe_test.cc read_test.cc usage_test.cc
          paths_test.cc waiting_test.cc
  LIBRARIES firmlog_test_daemon GTest::gmock
  LABEL cli)
target_compile_definitions(cli_test PRIVATE
  FIRMLOG_TEST_COMPILER="${CMAKE_CXX_COMPILER}")
add_dependencies(cli_test firmlog_cli)
