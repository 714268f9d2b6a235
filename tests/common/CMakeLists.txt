firmlog_test(common_test
  SOURCES error_test.cc names_test.cc records_test.cc units_test.cc
  LIBRARIES firmlog_test_support
  LABEL common)
