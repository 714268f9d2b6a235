find_package(Protobuf REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(spdlog REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(firmlogd ${sources})
target_link_libraries(firmlogd PRIVATE
  firmlog_cluster firmlog_grpc_server firmlog_kafka_server firmlog_metrics
  firmlog_ring_server firmlog_s3 firmlog_standard_streams firmlog_tools gRPC::grpc++ spdlog::spdlog)
install(TARGETS firmlogd)

pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)
target_link_libraries(firmlogd PRIVATE PkgConfig::SYSTEMD)
