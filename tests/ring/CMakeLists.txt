add_library(firmlog_test_ring STATIC ring_clients.cc)
target_link_libraries(firmlog_test_ring PUBLIC firmlog_ring firmlog_test_support)

# It links no gRPC, whose uninstrumented locks would mislead ThreadSanitizer.
firmlog_test(ring_test
  SOURCES isolation_test.cc protocol_test.cc ring_host.cc wake_test.cc
  LIBRARIES firmlog_ring_server firmlog_test_ring
  LABEL threads)
if(FIRMLOG_SANITIZE STREQUAL thread)
  target_compile_definitions(ring_test PRIVATE FIRMLOG_THREAD_SANITIZER)
endif()
