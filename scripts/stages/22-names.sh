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
  once compile_java
  build_programs
  build/venv/bin/pytest tests/promises
}
