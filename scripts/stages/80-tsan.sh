# Runs the tests labelled "threads" under ThreadSanitizer.
packages=("${cpp_packages[@]}")

# They use no gRPC, whose uninstrumented locks would show as races.
run() {
  build tsan
  run_ctest tsan
}
