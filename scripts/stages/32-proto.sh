# Lints the API, and checks that it breaks no release and that generated code matches it.
source scripts/python.sh
packages=(protobuf-compiler "${go_packages[@]}" "${node_packages[@]}")

run() {
  install_node_packages scripts/node-tools build/node-tools
  build/node-tools/node_modules/.bin/buf lint proto
  # To pin additions: buf build --exclude-source-info FOLDER -o IMAGE
  build/node-tools/node_modules/.bin/buf breaking proto --against tests/promises/api.binpb
  build/node-tools/node_modules/.bin/buf breaking server/cluster --against tests/promises/peers.binpb
  scripts/generate --check
}
