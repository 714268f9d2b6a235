# Runs the tests labelled "threads" under ThreadSanitizer.
packages=("${sanitizer_packages[@]}")

# They use no gRPC, whose uninstrumented locks would show as races.
run() {
  idly build tsan
  run_ctest tsan
}
