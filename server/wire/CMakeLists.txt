file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(firmlog_wire STATIC ${sources})
target_link_libraries(firmlog_wire
  PUBLIC firmlog_common firmlog_engine firmlog_net firmlog_security
  PRIVATE firmlog_proto)
