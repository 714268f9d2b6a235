# Checks that no command, flag, metric or C symbol of a release has gone.
source scripts/python.sh
packages=("${cpp_packages[@]}" "${python_packages[@]}")

run() {
  install_etcd build/tools/bin
  install_python_tools
  build release firmlogd firmlog_cli firmlog_c
  build/venv/bin/pytest tests/promises
}
