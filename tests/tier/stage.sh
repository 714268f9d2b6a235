# shellcheck shell=bash
# shellcheck disable=SC2034  # scripts/test reads `packages`.
# What the two stages of tiering share.
source scripts/python.sh
packages=("${cpp_packages[@]}" "${python_packages[@]}" curl kcat mount)

# run_tier_tests [PYTEST ARGUMENTS]
run_tier_tests() {
  install_from_conda weed seaweedfs=4.18
  install_etcd build/tools/bin
  install_python_tools
  [[ -n ${FIRMLOG_BUILD-} ]] || build_programs
  build/venv/bin/pytest -rs "$@"
}
