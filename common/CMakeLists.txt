add_library(firmlog_common STATIC cpus.cc error.cc names.cc records.cc socket_path.cc units.cc)
target_include_directories(firmlog_common PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${FIRMLOG_ROOT}>)
target_compile_definitions(firmlog_common PUBLIC
  $<BUILD_INTERFACE:FIRMLOG_VERSION="${PROJECT_VERSION}">)
target_link_libraries(firmlog_common PUBLIC
  absl::cord absl::inlined_vector absl::int128 absl::status absl::statusor absl::str_format
  absl::strings absl::time)

# For programs only: a shared library cannot have a .preinit_array.
add_library(firmlog_standard_streams OBJECT standard_streams.cc)
