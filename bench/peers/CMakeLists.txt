pkg_check_modules(LIBPMEM REQUIRED IMPORTED_TARGET libpmem)
add_executable(peers_load load.cc)
target_link_libraries(peers_load PRIVATE
  firmlog_client PkgConfig::LIBPMEM Threads::Threads)

pkg_check_modules(NGHTTP2 REQUIRED IMPORTED_TARGET libnghttp2)
add_executable(peers_floor floor.cc)
target_link_libraries(peers_floor PRIVATE
  firmlog_pmem firmlog_proto PkgConfig::NGHTTP2)
