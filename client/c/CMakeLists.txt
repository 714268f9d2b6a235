# libfirmlog.so is loaded into processes that have a gRPC of their own, so it
# must link neither gRPC nor protobuf.
set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/firmlog.map)
add_library(firmlog_c SHARED firmlog.cc)
target_include_directories(firmlog_c PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(firmlog_c PRIVATE firmlog_ring)
target_link_options(firmlog_c PRIVATE
  LINKER:--as-needed LINKER:--version-script=${version_script})
set_target_properties(firmlog_c PROPERTIES
  OUTPUT_NAME firmlog VERSION ${PROJECT_VERSION} SOVERSION 0
  LINK_DEPENDS ${version_script})
