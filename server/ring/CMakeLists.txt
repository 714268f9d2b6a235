file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(firmlog_ring_server STATIC ${sources})
target_link_libraries(firmlog_ring_server PUBLIC
  firmlog_common firmlog_engine firmlog_security firmlog_wire Threads::Threads)
