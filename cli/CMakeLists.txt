find_package(nlohmann_json REQUIRED)
find_package(OpenSSL 3 REQUIRED)
pkg_check_modules(LIBPMEM REQUIRED IMPORTED_TARGET libpmem)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(firmlog_cli ${sources})
set_target_properties(firmlog_cli PROPERTIES OUTPUT_NAME firmlog)
target_link_libraries(firmlog_cli PRIVATE
  firmlog_command firmlog_s3 firmlog_tools OpenSSL::Crypto PkgConfig::ISAL
  firmlog_pmem PkgConfig::LIBPMEM firmlog_standard_streams Threads::Threads
  nlohmann_json::nlohmann_json)
install(TARGETS firmlog_cli COMPONENT runtime)
