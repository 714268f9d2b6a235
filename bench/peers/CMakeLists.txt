pkg_check_modules(LIBPMEM REQUIRED IMPORTED_TARGET libpmem)
add_executable(peers_load empty_service.cc load.cc)
target_link_libraries(peers_load PRIVATE
  firmlog_client firmlog_proto PkgConfig::LIBPMEM Threads::Threads)
