find_package(OpenSSL 3 REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
pkg_check_modules(LIBPQ REQUIRED IMPORTED_TARGET libpq)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(firmlog_postgres ${sources})
set_target_properties(firmlog_postgres PROPERTIES OUTPUT_NAME firmlog-postgres)
target_link_libraries(firmlog_postgres PRIVATE
  firmlog_command firmlog_standard_streams OpenSSL::SSL PkgConfig::LIBPQ prometheus-cpp::pull)
install(TARGETS firmlog_postgres COMPONENT runtime)
