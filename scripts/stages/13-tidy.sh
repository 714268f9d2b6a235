# Runs clang-tidy on all C++ but the benchmarks.
packages=("${cpp_packages[@]}" "$tidy")

run() {
  build_programs # For the generated headers.
  idly run_tidy 'cli|client|common|pmem|proto|server|tests'
}
