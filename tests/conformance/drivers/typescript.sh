# shellcheck shell=bash
# shellcheck disable=SC2034  # scripts/test reads it.
source client/typescript/toolchain.sh
packages=("${node_packages[@]}")

build_driver() {
  once compile_typescript
  mkdir -p build/conformance
  printf '#!/usr/bin/env bash\nexec node %q\n' "$PWD/client/typescript/dist/test/driver.js" \
    >build/conformance/typescript
  chmod +x build/conformance/typescript
}
