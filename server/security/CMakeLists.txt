find_package(OpenSSL 3 REQUIRED)

# It uses no gRPC, since the ring's threads run it too.
add_library(firmlog_security STATIC
  file_rights.cc guard.cc local_gate.cc rules.cc security.cc tcp_peer.cc tls_store.cc
  typed_lines.cc)
target_link_libraries(firmlog_security
  PUBLIC firmlog_common absl::flat_hash_map
  PRIVATE OpenSSL::SSL OpenSSL::Crypto Threads::Threads)
