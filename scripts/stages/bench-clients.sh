# Measures every client on both transports.
source tests/conformance/drivers.sh
packages=("${cpp_packages[@]}" "${driver_packages[@]}")

run() {
  build_drivers
  PYTHONPATH=tests/conformance build/venv/bin/python bench/clients.py
}
