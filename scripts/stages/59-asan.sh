# Runs the pmem and common tests under ASan and UBSan.
# The rest, in asan-all, takes too long to compile for every run.
packages=("${cpp_packages[@]}")
# These tests have no deadlines, so they can do with idle time.
in_background=true

prepare() { :; }

run() {
  build asan pmem_tests common_tests
  run_ctest asan -L '^(pmem|common)$'
}
