find_package(OpenSSL 3 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(firmlog_security STATIC ${sources})
target_link_libraries(firmlog_security
  PUBLIC firmlog_common firmlog_net absl::flat_hash_map
  PRIVATE OpenSSL::Crypto Threads::Threads)
