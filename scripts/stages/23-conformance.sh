# Runs one suite of scenarios against every client, on both transports.
source tests/conformance/drivers.sh
packages=("${cpp_packages[@]}" "${driver_packages[@]}" libfaketime)

run() {
  build_drivers
  install_etcd build/tools/bin
  # The scenarios are short, and spend much of their time waiting.
  JDK_JAVA_OPTIONS=-XX:TieredStopAtLevel=1 build/venv/bin/pytest -n $((jobs + 1)) tests/conformance
}
