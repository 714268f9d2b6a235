# Simulates a million power losses, 200,000 damaged stores and 2,000 groups.
packages=("${cpp_packages[@]}")

run() {
  build release engine_test queue_test recover_simulated_test replication_test
  # Half of each on each medium.
  export FIRMLOG_POWER_LOSSES=500000 FIRMLOG_DAMAGES=100000 FIRMLOG_GROUP_RUNS=2000
  xargs -P "$jobs" -L 1 env <<'END'
build/bin/engine_test --gtest_filter=Media/PowerLossTest.*/Dax
build/bin/engine_test --gtest_filter=Media/PowerLossTest.*/Block
build/bin/replication_test --gtest_filter=SimulatedGroup.*
build/bin/queue_test --gtest_filter=Media/QueuePowerLossTest.*
build/bin/recover_simulated_test --gtest_filter=Media/BadDiskTest.*/Dax
build/bin/recover_simulated_test --gtest_filter=Media/BadDiskTest.*/Block
END
}
