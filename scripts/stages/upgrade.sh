# Builds the last release from the history, and runs it in one group with this build.
packages=("${cpp_packages[@]}" git)

run() {
  local commit=ef518af
  local source=build/release-$commit
  if [[ ! -d $source ]]; then
    mkdir -p "$source"
    git archive "$commit" | tar -x -C "$source"
  fi
  # Unoptimized, it builds in half the time.
  cmake -S "$source" -B "$source/build" -G Ninja --log-level=WARNING \
    -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-DNDEBUG \
    -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0
  cmake --build "$source/build" -j "$jobs" --target firmlogd firmlog_cli
  install_etcd build/tools/bin
  build release cluster_test
  FIRMLOG_RELEASE=$PWD/$source/build/bin run_ctest release -R '^UpgradeTest'
}
