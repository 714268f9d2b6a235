find_package(OpenSSL 3 REQUIRED)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(LIBRE2 REQUIRED IMPORTED_TARGET re2)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(firmlog_engine STATIC ${sources})
set_property(TARGET firmlog_engine PROPERTY LAYERS
  base format state store journal commit archive match read checkpoint sequencer snapshot queue upkeep)
target_link_libraries(firmlog_engine PUBLIC
  firmlog_common firmlog_pmem absl::btree absl::flat_hash_map absl::flat_hash_set
  absl::function_ref absl::hash absl::inlined_vector Threads::Threads
  PRIVATE OpenSSL::Crypto PkgConfig::LIBRE2 PkgConfig::ZSTD)
