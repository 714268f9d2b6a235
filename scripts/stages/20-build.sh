# Builds all C++ for release, with warnings as errors.
packages=("${cpp_packages[@]}")

run() { build release; }
