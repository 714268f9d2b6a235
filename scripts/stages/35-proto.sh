# Lints the proto file, and checks that generated code has not drifted from it.
source scripts/python.sh
packages=(protobuf-compiler "${node_packages[@]}")

run() {
  install_node_packages scripts/node-tools build/node-tools
  build/node-tools/node_modules/.bin/buf lint proto
  scripts/generate --check
}
