pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET liblz4 libzstd snappy zlib)
find_package(OpenSSL 3 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(firmlog_kafka_server STATIC ${sources})
set_property(TARGET firmlog_kafka_server PROPERTY LAYERS protocol topics groups exchange calls)
target_link_libraries(firmlog_kafka_server
  PUBLIC firmlog_common firmlog_engine firmlog_metrics firmlog_net firmlog_security
  PRIVATE firmlog_wire absl::cleanup OpenSSL::Crypto PkgConfig::CODECS)
# In a unity build, GCC objects to the file-local types in a coroutine's frame.
target_compile_options(firmlog_kafka_server PRIVATE
  $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
