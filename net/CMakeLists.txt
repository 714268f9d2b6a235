find_package(OpenSSL 3 REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(NET REQUIRED IMPORTED_TARGET libnghttp2 libuv)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(firmlog_net STATIC ${sources})
set_target_properties(firmlog_net PROPERTIES LAYERS "io;grpc")
target_link_libraries(firmlog_net
  PUBLIC firmlog_common absl::flat_hash_map
  PRIVATE OpenSSL::SSL OpenSSL::Crypto PkgConfig::NET Threads::Threads ZLIB::ZLIB)
