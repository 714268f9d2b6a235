find_package(spdlog REQUIRED)

add_executable(firmlogd
  acceptor.cc config_file.cc daemon.cc listeners.cc main.cc settings.cc)
target_link_libraries(firmlogd PRIVATE
  firmlog_grpc_server firmlog_metrics firmlog_ring_server spdlog::spdlog)
install(TARGETS firmlogd)
