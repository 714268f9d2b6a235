firmlog_test(net_test
  SOURCES server_test.cc
  LIBRARIES firmlog_net firmlog_test_support
  LABEL threads)
