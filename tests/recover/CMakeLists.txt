firmlog_test(recover_simulated_test
  SOURCES backup_test.cc bad_disk_test.cc move_journal_test.cc repair_test.cc reuse_test.cc scrub_test.cc
          snapshot_test.cc
  LIBRARIES firmlog_test_engine firmlog_tools
  LABEL recover)
firmlog_test(recover_daemon_test
  SOURCES daemon_test.cc ../cli/cli_fixture.cc
  LIBRARIES firmlog_engine firmlog_test_daemon
  LABEL recover)
add_dependencies(recover_daemon_test firmlog_cli)
# A sanitized program lets nothing be preloaded.
if(NOT FIRMLOG_SANITIZE)
  add_library(bad_sector MODULE bad_sector.c)
  add_dependencies(recover_daemon_test bad_sector)
  target_compile_definitions(recover_daemon_test PRIVATE
    FIRMLOG_TEST_BAD_SECTOR="$<TARGET_FILE:bad_sector>")
endif()
