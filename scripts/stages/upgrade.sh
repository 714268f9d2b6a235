# Builds the last release from the history. Runs its daemon in one group with this build's,
# and its clients, with its own conformance suite, against this build's.
source tests/conformance/drivers.sh
packages=("${cpp_packages[@]}" "${driver_packages[@]}" git)

# check_released_clients SOURCE
check_released_clients() (
  local ours=$PWD/build mixed=$PWD/$1/build/mixed
  cd "$1" || exit
  mkdir -p "$mixed/bin"
  rm -f "$mixed"/bin/*
  ln -s "$ours/bin/firmlogd" "$mixed/bin"
  # `repair` is no client: it opens the store, and so comes with the daemon.
  install /dev/stdin "$mixed/bin/firmlog" <<EOF
#!/usr/bin/env bash
[[ " \$* " != *" repair "* ]] || exec ${ours@Q}/bin/firmlog "\$@"
exec ${PWD@Q}/build/bin/firmlog "\$@"
EOF
  ln -sfn "$PWD/build/lib" "$mixed/lib"
  # The release's own scripts, but on the build that is there.
  source tests/conformance/drivers.sh
  # shellcheck disable=SC2317  # They call it.
  build() { cmake --build build -j "$jobs" --target "${@:2}"; }
  build_drivers
  FIRMLOG_BUILD=$mixed PATH=$PATH:$ours/tools/bin \
    build/venv/bin/pytest -n $((jobs + 1)) tests/conformance
)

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
    -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 -DFIRMLOG_BUILD_TESTS=ON
  cmake --build "$source/build" -j "$jobs" --target firmlogd firmlog_cli
  install_etcd build/tools/bin
  build release cluster_test
  FIRMLOG_RELEASE=$PWD/$source/build/bin run_ctest release -R '^UpgradeTest'
  check_released_clients "$source"
}
