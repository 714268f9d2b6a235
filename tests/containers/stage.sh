# shellcheck shell=bash
# shellcheck disable=SC2034  # scripts/test reads `packages`.
# What the stages that test the tarball share. Their tests need root, for namespaces.
source scripts/python.sh
packages=("${cpp_packages[@]}" "${python_packages[@]}" iproute2)

make_tarball() {
  build_programs
  FIRMLOG_TARBALL=$(deploy/tarball/assemble build build/containers)
  export FIRMLOG_TARBALL
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo --preserve-env env PATH="$PATH" "$@"; fi
}

pytest_as_root() {
  install_python_tools
  PATH=$PATH:/usr/sbin:$PWD/build/tools/bin as_root build/venv/bin/pytest -o cache_dir="$PWD/build/containers/cache" "$@"
}
