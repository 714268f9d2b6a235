# Runs the C++ tests.
packages=("${cpp_packages[@]}" "${grpcurl_packages[@]}")

run() {
  install_grpcurl
  install_etcd build/tools/bin
  build release
  run_ctest release
}
