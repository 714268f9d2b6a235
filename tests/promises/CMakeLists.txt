firmlog_test(golden_test
  SOURCES golden_test.cc upgrade_test.cc
  LIBRARIES firmlog_test_engine firmlog_test_daemon firmlog_tools
  LABEL promises)
target_compile_definitions(golden_test PRIVATE
  FIRMLOG_PROMISES="${CMAKE_CURRENT_SOURCE_DIR}")
