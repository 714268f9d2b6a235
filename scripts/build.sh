# shellcheck shell=bash
# What the stages of scripts/test share.

jobs=${FIRMLOG_JOBS:-$(nproc)}

# find_sources [FIND TESTS]: the project's own files, each ending in a NUL.
find_sources() {
  find . \( -path './build' -o -path './build-*' -o -path ./data -o -name .git \
    -o -name .venv -o -name target \) -prune -o -type f \( "$@" \) -print0
}

# build PRESET [TARGET...]: by default, the preset's targets.
build() {
  local preset=$1 options=()
  shift
  # Sanitizers make GCC warn of faults that are not there.
  if [[ $preset == release ]]; then options=(-DFIRMLOG_WERROR=ON); fi
  cmake --preset "$preset" --log-level=WARNING "${options[@]}"
  cmake --build --preset "$preset" -j "$jobs" ${1:+--target} "$@"
}

# run_ctest PRESET [CTEST FLAGS]
run_ctest() {
  local launcher=()
  # GCC 12's sanitizers crash where the kernel randomizes 32 bits of an address.
  if [[ $1 != release ]] && setarch -R true 2>/dev/null; then
    launcher=(setarch -R)
  fi
  "${launcher[@]}" ctest -j "$jobs" --preset "$@"
}

source client/go/toolchain.sh
# The Debian packages that install_grpcurl needs.
# shellcheck disable=SC2034  # The stages use it.
grpcurl_packages=("${go_packages[@]}")

# Into build/tools/bin, which the test presets put on PATH.
install_grpcurl() {
  if [[ -x build/tools/bin/grpcurl ]] || command -v grpcurl >/dev/null; then
    return
  fi
  use_go
  say "Building grpcurl into build/tools/bin"
  go build -C client/go/tools -o "$PWD/build/tools/bin/grpcurl" \
    github.com/fullstorydev/grpcurl/cmd/grpcurl
}
