# Runs the pmem, common and engine tests under ASan and UBSan.
packages=("${cpp_packages[@]}")

run() {
  build asan pmem_tests common_tests engine_tests
  FIRMLOG_POWER_LOSSES=1500 FIRMLOG_GROUP_RUNS=20 run_ctest asan -L '^(pmem|common|engine)$'
}
