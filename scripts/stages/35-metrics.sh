# Tests the metrics, the dashboard and the alerts with the real Prometheus.
source scripts/python.sh
packages=("${cpp_packages[@]}" "${python_packages[@]}" curl)

# Installing Debian's package would also start a server on every interface.
unpack_prometheus() {
  local tools=$PWD/build/tools/prometheus
  PATH=$PATH:$tools/usr/bin
  if command -v prometheus >/dev/null && command -v promtool >/dev/null; then
    return
  fi
  say "Unpacking Debian's prometheus into build/tools/prometheus"
  mkdir -p "$tools"
  (cd "$tools" && apt-get download -qq prometheus) ||
    die "cannot get prometheus: run apt-get update, or put it on PATH"
  dpkg-deb -x "$tools"/prometheus_*.deb "$tools"
  rm "$tools"/prometheus_*.deb
}

run() {
  install_etcd build/tools/bin
  unpack_prometheus
  install_python_tools
  build_programs
  build/venv/bin/pytest tests/metrics
}
