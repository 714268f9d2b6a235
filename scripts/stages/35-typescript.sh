# Checks and tests the TypeScript client, and its package as a user installs it.
source client/typescript/toolchain.sh
packages=("${cpp_packages[@]}" "${node_packages[@]}")

run() {
  install_node_packages scripts/node-tools build/node-tools
  once compile_typescript
  (
    cd client/typescript || exit
    ../../build/node-tools/node_modules/.bin/prettier --check --log-level=warn \
      --config .prettierrc.json . ../../tests/interop/drivers/*.js ../../tests/kafka/node/*.js
    node_modules/.bin/eslint
  )
  [[ -n ${FIRMLOGD-} ]] || build_programs
  node --test client/typescript/dist/test/*.test.js
}
