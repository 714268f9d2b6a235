find_package(spdlog REQUIRED)

add_executable(firmlogd
  acceptor.cc config_file.cc daemon.cc daemon_group.cc group_settings.cc
  listeners.cc main.cc messages.cc open_files.cc reload.cc resource_limits.cc
  settings.cc store_checks.cc typed_path.cc watchdog.cc)
target_link_libraries(firmlogd PRIVATE
  firmlog_cluster firmlog_grpc_server firmlog_metrics firmlog_ring_server
  firmlog_standard_streams firmlog_tools spdlog::spdlog)
install(TARGETS firmlogd)

pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)
target_sources(firmlogd PRIVATE preflight.cc systemd.cc)
target_link_libraries(firmlogd PRIVATE PkgConfig::SYSTEMD)
