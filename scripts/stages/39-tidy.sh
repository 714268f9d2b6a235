# Runs clang-tidy on all C++ but the benchmarks.
packages=("${cpp_packages[@]}" "$tidy")

run() {
  build_programs # For the generated headers.
  # Each unit has one main() at most.
  local half='pmem|common|engine|replication|recover|fuzz|promises|interop'
  idly run_tidy 'pmem|common|net|proto|server' 'client|command|cli' postgres "tests/($half)" tests/tier \
    "tests(?!/($half|tier)/)"
}
