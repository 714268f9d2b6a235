# Tries the daemon with stock gRPC clients, nginx, HAProxy and frames made by hand.
source client/typescript/toolchain.sh
packages=(
  "${cpp_packages[@]}" "${python_packages[@]}" "${node_packages[@]}" "${grpcurl_packages[@]}"
  openjdk-17-jdk-headless maven
  libpcre2-8-0 liblua5.3-0 libopentracing-c-wrapper0 # For the proxies.
)

run() {
  unpack_server build/tools/bin nginx nginx
  unpack_server build/tools/bin haproxy haproxy
  install_grpcurl
  install_python_tools
  install_typescript_packages # For its gRPC.
  use_go
  go build -C client/go -o "$PWD/build/bin/stock_go" ./internal/stock
  once compile_java
  build_programs
  # Both of the long files mostly wait.
  PATH=$PATH:$PWD/build/tools/bin build/venv/bin/pytest -n 2 --dist=loadfile tests/interop
}
