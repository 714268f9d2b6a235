# The protocol alone, which links no gRPC.
add_library(firmlog_replication STATIC
  backlog.cc driver.cc election.cc follower.cc leader.cc leader_space.cc
  protocol.cc protocol_status.cc)
target_link_libraries(firmlog_replication PUBLIC firmlog_engine)
