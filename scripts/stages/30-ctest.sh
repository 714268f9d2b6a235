# Runs the C++ tests.
packages=("${cpp_packages[@]}" "${grpcurl_packages[@]}")

run() {
  install_grpcurl
  build release
  run_ctest release
}
