# Tests the systemd unit, the watchdog, --check-config and the Debian package.
source scripts/python.sh
packages=("${cpp_packages[@]}" "${python_packages[@]}" dpkg-dev fakeroot libfaketime mandoc systemd)

run() {
  install_etcd build/tools/bin
  install_python_tools
  build_programs
  PATH=$PATH:$PWD/build/tools/bin build/venv/bin/pytest -n "$jobs" --dist=loadfile tests/deploy
}
