# Runs the C++ tests.
packages=("${cpp_packages[@]}" "${grpcurl_packages[@]}")

run() {
  install_grpcurl
  install_etcd build/tools/bin
  build_tests
  # Many of them wait for a daemon.
  run_ctest release -j $((jobs + 1))
}
