# Runs every C++ test under ASan and UBSan. It is slow.
packages=("${cpp_packages[@]}" "${grpcurl_packages[@]}")

run() {
  install_grpcurl
  install_etcd build/tools/bin
  build asan
  run_ctest asan
}
