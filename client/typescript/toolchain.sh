# shellcheck shell=bash
# What the stages that use the TypeScript client or its packages share.
source scripts/python.sh

# Into client/typescript/node_modules, where editors look for them too.
install_typescript_packages() (
  cd client/typescript || exit
  exec 9<. && flock 9 # Two stages may ask at once.
  cmp -s package-lock.json node_modules/installed.json && return
  npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
  cp package-lock.json node_modules/installed.json
)

# Checks the types, and makes client/typescript/dist.
compile_typescript() {
  install_typescript_packages
  rm -rf client/typescript/dist
  client/typescript/node_modules/.bin/tsc -p client/typescript
}
