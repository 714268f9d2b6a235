add_library(firmlog_ring_server STATIC
  attached_ring.cc ring_server.cc ring_source.cc switchboard.cc)
target_link_libraries(firmlog_ring_server PUBLIC
  firmlog_common firmlog_engine firmlog_security Threads::Threads)
