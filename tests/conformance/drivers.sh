# shellcheck shell=bash
# Builds the drivers: those in $FIRMLOG_DRIVERS, or else all.
source scripts/python.sh

driver_files=()
for language in ${FIRMLOG_DRIVERS-}; do
  driver_files+=("tests/conformance/drivers/$language.sh")
done
((${#driver_files[@]} > 0)) || driver_files=(tests/conformance/drivers/*.sh)

driver_packages=("${python_packages[@]}")
for file in "${driver_files[@]}"; do
  packages=()
  # shellcheck source=/dev/null
  source "$file"
  driver_packages+=("${packages[@]}")
done

build_drivers() {
  local file
  install_python_tools
  build_programs
  mkdir -p build/conformance
  for file in "${driver_files[@]}"; do
    (
      # shellcheck source=/dev/null
      source "$file"
      build_driver
    )
  done
}
