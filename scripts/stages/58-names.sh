# Checks that no command, flag, metric or export of a client has gone.
source scripts/python.sh
packages=(
  "${cpp_packages[@]}" "${python_packages[@]}" "${go_packages[@]}"
  openjdk-17-jdk-headless maven universal-ctags
)

run() {
  install_etcd build/tools/bin
  install_python_tools
  use_go
  mvn -B -q -f client/java compile
  build release firmlogd firmlog_cli firmlog_c
  build/venv/bin/pytest tests/promises
}
