find_package(OpenSSL 3 REQUIRED)
# An older one signs with its own hash of the body, which it does not send.
pkg_check_modules(S3_CLIENT REQUIRED IMPORTED_TARGET libcurl>=7.87 pugixml)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(firmlog_s3 STATIC ${sources})
target_link_libraries(firmlog_s3
  PUBLIC firmlog_engine
  PRIVATE OpenSSL::Crypto PkgConfig::S3_CLIENT)
