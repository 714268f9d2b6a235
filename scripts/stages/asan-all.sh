# Runs every C++ test under ASan and UBSan. It is slow.
packages=("${cpp_packages[@]}" "${grpcurl_packages[@]}")

run() {
  install_grpcurl
  install_etcd build/tools/bin
  build asan-all
  # Freed memory that ASan holds back would count against the daemon's bounds.
  ASAN_OPTIONS=quarantine_size_mb=16 run_ctest asan-all
}
