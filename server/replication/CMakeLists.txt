# The protocol alone, which links no gRPC.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(firmlog_replication STATIC ${sources})
target_link_libraries(firmlog_replication PUBLIC firmlog_engine)
