# Cross-compiles for arm64. Under qemu-user, it runs the engine's, ring's and recovery's
# tests with pages of 4 and 64 KiB, and passes a store between the architectures.
source scripts/python.sh
packages=("${cpp_packages[@]}" "${python_packages[@]}" g++-aarch64-linux-gnu mmdebstrap qemu-user)

# Only unpacked, so that it needs no root and leaves the host's packages alone.
make_arm64_root() {
  local root=build/arm64-root wanted link
  wanted=$(printf '%s\n' "${cpp_packages[@]}" libc6-dev libstdc++6 | grep -E '^lib|-dev$' | paste -sd ,)
  [[ $(cat $root/packages 2>/dev/null) != "$wanted" ]] || return 0
  rm -rf $root
  mmdebstrap --quiet --mode=chrootless --variant=extract --architectures=arm64 --include="$wanted" \
    --skip=check/chrootless "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" $root
  rm -r ${root:?}/{dev,etc,tmp,var} # qemu would show them in place of the host's.
  find $root -lname '/*' | while read -r link; do ln -sfnr "$root$(readlink "$link")" "$link"; done
  ln -sf /usr/bin/{protoc,grpc_*_plugin} $root/usr/bin
  echo "$wanted" >$root/packages
}

run() {
  install_python_tools
  build_programs
  make_arm64_root
  build arm64
  export FIRMLOG_POWER_LOSSES=500 FIRMLOG_GROUP_RUNS=40
  # It has no DC CVAP, which libpmem would use and Debian 12's qemu refuses.
  export QEMU_CPU=cortex-a72
  # These need what qemu drops: pwritev2's flags, and statx's id of a mount.
  local excluded='SyncCallsTest.ABlockRegion|Filesystem.IsTrustedOnlyIf'
  ctest -j "$jobs" --preset arm64 -E "$excluded"
  build/venv/bin/pytest tests/arm64

  # Unlike a kernel, qemu cannot then map a file that ends within a page, as the emulated
  # medium does. The ring's own tests use that medium, but tests/arm64 has a ring too.
  say "With pages of 64 KiB"
  export QEMU_PAGESIZE=65536
  ctest -j "$jobs" --preset arm64 -E "$excluded|^Ring|ThreadsTest.*/Emulated|TheOtherMedium|AMappedRegion"
  build/venv/bin/pytest tests/arm64 -k block
}
