firmlog_test(client_test
  SOURCES appends_test.cc c_api_test.cc cancel_test.cc client_fixture.cc
          features_test.cc jobs_test.cc permission_test.cc restarts_test.cc
          silence_test.cc stock_client_test.cc tls_test.cc worker_test.cc
  LIBRARIES firmlog_c firmlog_client firmlog_proto firmlog_test_daemon
  LABEL client)
add_dependencies(client_test firmlog_cli)

# A sanitized library does not link into a plain program, and a sanitized
# program lets nothing be preloaded.
if(NOT FIRMLOG_SANITIZE)
  add_library(stepped_clock MODULE stepped_clock.c)
  add_dependencies(client_test stepped_clock)
  target_sources(client_test PRIVATE clock_test.cc install_test.cc)
  target_compile_definitions(client_test PRIVATE
    FIRMLOG_TEST_CLOCK="$<TARGET_FILE:stepped_clock>"
    FIRMLOG_TEST_BUILD="${CMAKE_BINARY_DIR}"
    FIRMLOG_TEST_SOURCE="${CMAKE_CURRENT_SOURCE_DIR}/installed"
    FIRMLOG_TEST_CMAKE="${CMAKE_COMMAND}"
    FIRMLOG_TEST_GENERATOR="${CMAKE_GENERATOR}"
    FIRMLOG_TEST_CC="${CMAKE_C_COMPILER}"
    FIRMLOG_TEST_CXX="${CMAKE_CXX_COMPILER}")
endif()
