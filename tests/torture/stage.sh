# shellcheck shell=bash
# shellcheck disable=SC2034  # scripts/test reads `packages`.
# What the two stages of the tortures share.
source tests/conformance/drivers.sh
packages=("${cpp_packages[@]}" "${driver_packages[@]}" libfaketime mount util-linux)

# FIRMLOG_PARTS names files: "kills limits" is test_kills.py and test_limits.py.
run_tortures() {
  local part paths=()
  for part in ${FIRMLOG_PARTS-}; do paths+=("tests/torture/test_$part.py"); done
  build_drivers
  build/venv/bin/pytest -rs "$@" "${paths[@]:-tests/torture}"
}
