# Builds and tests the C++ against conda-forge's current gRPC. It needs micromamba.
packages=("${cpp_packages[@]}" "${grpcurl_packages[@]}")

run() {
  local prefix=$PWD/build/tools/new-grpc
  if [[ ! -f $prefix/lib/libgrpc++.so ]]; then
    command -v micromamba >/dev/null || die "this stage needs micromamba on PATH"
    say "Installing libgrpc into build/tools/new-grpc"
    micromamba create -y -q -p "$prefix" --override-channels -c conda-forge libgrpc
  fi
  # In the environment, since a test builds programs against the installed client.
  export CMAKE_PREFIX_PATH=$prefix PKG_CONFIG_PATH=$prefix/lib/pkgconfig
  export LDFLAGS="-L$prefix/lib -Wl,-rpath,$prefix/lib"
  say "gRPC $(pkg-config --modversion grpc++)"

  install_grpcurl
  build new-grpc
  FIRMLOG_POWER_LOSSES=1500 FIRMLOG_GROUP_RUNS=20 run_ctest new-grpc -j $((jobs + 1))
}
