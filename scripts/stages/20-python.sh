# Checks and tests the Python client, and runs its examples.
source scripts/python.sh
packages=("${cpp_packages[@]}" "${python_packages[@]}" git openssl)

run() {
  install_python_tools
  build/venv/bin/ruff check
  # Apart, since each has a conftest.py.
  build/venv/bin/mypy client/python/src examples/python tests/conformance bench
  build/venv/bin/mypy client/python/tests
  build/venv/bin/mypy tests/torture
  build/venv/bin/mypy tests/kafka_long
  build/venv/bin/mypy tests/deploy
  build/venv/bin/mypy tests/containers/{conftest,networks,pods,runtime}.py
  build/venv/bin/mypy tests/interop
  build/venv/bin/mypy tests/kafka
  build/venv/bin/mypy tests/tier
  build/venv/bin/mypy tests/postgres/{clusters,world}.py

  build_programs
  build/venv/bin/pytest -n "$jobs" client/python/tests
}
