add_library(firmlog_engine STATIC
  append_rules.cc
  archive.cc
  archive_file.cc
  archive_recovery.cc
  catalog.cc
  checkpointer.cc
  clock.cc
  core.cc
  doorbell.cc
  engine.cc
  engine_logs.cc
  engine_positions.cc
  errors.cc
  janitor.cc
  journal.cc
  journal_files.cc
  journal_recovery.cc
  key_history.cc
  key_index.cc
  log_reader.cc
  meter.cc
  observer.cc
  page_table.cc
  replica.cc
  replica_file.cc
  row_checks.cc
  row_heap.cc
  scanner.cc
  scrub_hint.cc
  scrubber.cc
  sequencer.cc
  snapshot.cc
  snapshot_format.cc
  state.cc
  state_sweep.cc
  store_files.cc
  watermark.cc)
target_link_libraries(firmlog_engine PUBLIC
  firmlog_common firmlog_pmem absl::flat_hash_map absl::flat_hash_set
  absl::function_ref absl::hash Threads::Threads)

option(FIRMLOG_UNMETERED "Leave out the meter, to measure what it costs" OFF)
if(FIRMLOG_UNMETERED)
  target_compile_definitions(firmlog_engine PUBLIC FIRMLOG_UNMETERED)
endif()
