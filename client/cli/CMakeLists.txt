find_package(CLI11 REQUIRED)
pkg_check_modules(LIBPMEM REQUIRED IMPORTED_TARGET libpmem)

add_executable(firmlog_cli
  append_command.cc arguments.cc bench_command.cc cluster_commands.cc command.cc
  counted_output.cc cursor_printer.cc globals.cc interrupt.cc leader_finder.cc
  line_reader.cc load.cc log_commands.cc main.cc output.cc paths.cc
  position_commands.cc probe_command.cc probe_device.cc read_commands.cc
  recovery_commands.cc rerun_check.cc scrape.cc text.cc top_command.cc
  top_frame.cc upload.cc values.cc)
set_target_properties(firmlog_cli PROPERTIES OUTPUT_NAME firmlog)
target_link_libraries(firmlog_cli PRIVATE
  firmlog_client firmlog_tools absl::synchronization CLI11::CLI11 PkgConfig::ISAL
  firmlog_pmem PkgConfig::LIBPMEM firmlog_standard_streams Threads::Threads)
