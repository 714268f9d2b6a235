# shellcheck shell=bash
# shellcheck disable=SC2034  # scripts/test reads `packages`.
# What the two stages of tiering share.
source scripts/python.sh
packages=("${cpp_packages[@]}" "${python_packages[@]}" curl kcat mount)

# Puts `weed` into build/tools/bin, unless it is there or on PATH. Debian has none.
install_seaweedfs() (
  mkdir -p build/tools/bin
  exec 9<tests/tier/stage.sh && flock 9 # Two stages may ask at once.
  if [[ -x build/tools/bin/weed ]] || command -v weed >/dev/null; then return; fi
  command -v micromamba >/dev/null || die "put micromamba, or SeaweedFS's weed, on PATH"
  say "Installing SeaweedFS into build/tools/seaweedfs"
  local prefix=$PWD/build/tools/seaweedfs
  rm -rf "$prefix"
  micromamba create -y -q -p "$prefix" --override-channels -c conda-forge seaweedfs=4.18
  ln -sf ../seaweedfs/bin/weed build/tools/bin/weed
)

# run_tier_tests [PYTEST ARGUMENTS]
run_tier_tests() {
  install_seaweedfs
  install_etcd build/tools/bin
  install_python_tools
  [[ -n ${FIRMLOG_BUILD-} ]] || build_programs
  build/venv/bin/pytest -rs "$@"
}
