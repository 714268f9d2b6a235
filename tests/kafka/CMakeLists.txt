firmlog_test(kafka_test
  SOURCES group_test.cc offset_expiry_test.cc
  LIBRARIES firmlog_kafka_server firmlog_test_engine
  LABEL kafka)
