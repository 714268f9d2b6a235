# Checks that no command, flag, metric or export of a client has gone.
source client/typescript/toolchain.sh
packages=(
  "${cpp_packages[@]}" "${python_packages[@]}" "${go_packages[@]}" "${node_packages[@]}"
  openjdk-17-jdk-headless maven universal-ctags
)

run() {
  install_etcd build/tools/bin
  install_python_tools
  use_go
  once compile_java
  once compile_typescript
  build_programs
  build/venv/bin/pytest tests/promises
}
