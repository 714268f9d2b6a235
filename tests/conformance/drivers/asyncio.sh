# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154  # scripts/test shares these variables.
source scripts/python.sh
packages=("${python_packages[@]}")

build_driver() { write_python_driver asyncio --asyncio; }
