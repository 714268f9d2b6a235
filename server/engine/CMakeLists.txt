file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(firmlog_engine STATIC ${sources})
set_property(TARGET firmlog_engine PROPERTY LAYERS
  base format state store journal commit archive read checkpoint sequencer snapshot upkeep)
target_link_libraries(firmlog_engine PUBLIC
  firmlog_common firmlog_pmem absl::flat_hash_map absl::flat_hash_set
  absl::function_ref absl::hash absl::inlined_vector Threads::Threads)
