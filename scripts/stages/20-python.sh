# Checks and tests the Python client, and runs the Python and Node.js examples.
source scripts/python.sh
packages=("${cpp_packages[@]}" "${python_packages[@]}" "${node_packages[@]}" git openssl)

run() {
  install_python_tools
  install_node_packages scripts/node-tools build/node-tools
  install_node_packages examples/node build/node-example
  build/venv/bin/ruff check
  # Apart, since each has a conftest.py.
  build/venv/bin/mypy client/python/src examples/python tests/conformance bench
  build/venv/bin/mypy client/python/tests
  build/venv/bin/mypy tests/torture
  build/venv/bin/mypy tests/deploy
  build/venv/bin/mypy tests/interop
  build/node-tools/node_modules/.bin/prettier --print-width 100 --check \
    examples/node/*.js tests/interop/drivers/*.js

  build_programs
  build/venv/bin/pytest -n "$jobs" client/python/tests
}
