# Builds the programs and the C++ tests for release, with warnings as errors.
packages=("${cpp_packages[@]}")

run() { build_tests; }
