find_package(OpenSSL 3 REQUIRED)

# It uses no gRPC, since the ring's threads run it too.
add_library(firmlog_security STATIC guard.cc rules.cc security.cc tls_store.cc)
target_link_libraries(firmlog_security
  PUBLIC firmlog_common absl::flat_hash_map
  PRIVATE OpenSSL::SSL OpenSSL::Crypto Threads::Threads)
