# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154  # scripts/test shares these variables.
packages=("${cpp_packages[@]}")

build_driver() { build_programs; }
