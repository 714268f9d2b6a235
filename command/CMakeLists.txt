find_package(CLI11 REQUIRED)
find_package(OpenSSL 3 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(firmlog_command STATIC ${sources})
target_link_libraries(firmlog_command
  PUBLIC firmlog_client Threads::Threads
  PRIVATE CLI11::CLI11 OpenSSL::Crypto)
