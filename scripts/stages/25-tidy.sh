# Runs clang-tidy on all C++.
# 22 skips system headers, and so takes a third of the time. Only Debian 12's
# security archive has it.
tidy=clang-tidy-19
if grep -rqs '^[^#].*bookworm-security' /etc/apt/sources.list*; then tidy=clang-tidy-22; fi
packages=("${cpp_packages[@]}" "$tidy")
in_background=true

# For the generated headers.
prepare() { build release firmlog_proto firmlog_health_proto firmlog_cluster_proto; }

run() {
  local root
  root=$(pwd | sed 's/[^[:alnum:]/_-]/\\&/g')
  # It reads the unity files, and so parses gRPC's headers once per target. To
  # clang-tidy our .cc files are then headers, which the filter must admit.
  "run-$tidy" -quiet -j "$jobs" -p build \
    -checks=-bugprone-suspicious-include \
    -header-filter="^$root/(bench|cli|client|common|pmem|proto|server|tests)/" \
    '^(?!.*(\.pb\.cc$|/firmlog_(cluster|health)_proto\.dir/))' # Those are generated.
}
