find_package(OpenSSL 3 REQUIRED)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(firmlog_client STATIC ${sources})
target_include_directories(firmlog_client PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_features(firmlog_client PUBLIC cxx_std_20)
target_link_libraries(firmlog_client
  PUBLIC firmlog_common
  PRIVATE absl::flat_hash_map absl::time firmlog_proto firmlog_ring OpenSSL::SSL Threads::Threads)
# One unit inlines along the path of an append.
if(NOT CMAKE_BUILD_TYPE STREQUAL Debug)
  set_target_properties(firmlog_client PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()
