# For after an edit: the format stage, an incremental build, and the C++ tests of pmem,
# common, the engine, replication, recovery, the stored formats, the ring and the C++
# client, but for its installation. The simulations run a tenth of their rounds, and
# none with a rule taken away.
source scripts/stages/30-format.sh
packages+=("${cpp_packages[@]}")

run() {
  check_format
  build release {pmem,common,engine,threads,recover,promises,client}_tests
  FIRMLOG_POWER_LOSSES=1000 FIRMLOG_DAMAGES=200 FIRMLOG_GROUP_RUNS=20 \
    run_ctest release -j $((jobs + 2)) -E 'OmissionTest|RuleTest|InstallTest' \
    -L '^(pmem|common|engine|threads|recover|promises|client)$'
}
