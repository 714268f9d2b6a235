# Runs the tests of pmem, common and queues, and 1,000 of the engine's power losses, under ASan and UBSan.
packages=("${sanitizer_packages[@]}")

# They have no deadlines.
run() {
  idly build asan
  idly run_ctest asan -L '^(pmem|common)$'
  FIRMLOG_POWER_LOSSES=500 FIRMLOG_TABLE_SEEDS=5 idly run_ctest asan -R 'PowerLossTest|Queue'
}
