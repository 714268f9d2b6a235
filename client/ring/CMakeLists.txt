add_library(firmlog_ring STATIC connection.cc handshake.cc)
target_link_libraries(firmlog_ring PUBLIC firmlog_common)
