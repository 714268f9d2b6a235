firmlog_test(recover_simulated_test
  SOURCES backup_test.cc bad_disk_test.cc compression_test.cc disk_image_test.cc
          move_journal_test.cc queue_test.cc repair_crash_test.cc repair_test.cc reuse_test.cc
          scrub_test.cc snapshot_test.cc tails_test.cc tier_test.cc
  LIBRARIES firmlog_test_engine firmlog_tools
  LABEL recover)
