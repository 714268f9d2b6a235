# Cross-compiles for arm64. Under qemu-user, it runs the engine's, ring's and recovery's
# tests with pages of 4 and 16 KiB, and passes a store between the architectures.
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
  local size
  for size in 4096 16384; do
    say "With pages of $size bytes"
    # Those two need what qemu drops: pwritev2's flags, and statx's id of a mount.
    QEMU_PAGESIZE=$size ctest -j "$jobs" --preset arm64 \
      -E 'SyncCallsTest.ABlockRegion|Filesystem.IsTrustedOnlyIf'
    QEMU_PAGESIZE=$size build/venv/bin/pytest tests/arm64
  done
  # qemu cannot map a part of so large a page, and the control file has only 16 KiB.
  QEMU_PAGESIZE=65536 build/venv/bin/pytest tests/arm64 -k block
}
