find_package(OpenSSL 3 REQUIRED)

# It uses no gRPC, since the ring's threads run it too.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(firmlog_security STATIC ${sources})
target_link_libraries(firmlog_security
  PUBLIC firmlog_common absl::flat_hash_map
  PRIVATE OpenSSL::SSL OpenSSL::Crypto Threads::Threads)
