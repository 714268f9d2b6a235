# Runs franz-go's suite, Kafka's verifiable clients through kills and fail-overs,
# Kafka Connect, and the log shippers' recipes through an outage.
source scripts/python.sh
source scripts/kafka.sh
packages=(
  "${cpp_packages[@]}" "${python_packages[@]}" "${go_packages[@]}" "${kafka_java_packages[@]}"
  iproute2 util-linux libestr0 libfastjson4 liblognorm5 librdkafka1
)

# Of the release that tests/kafka/go pins.
prepare_franz() {
  local module
  module=$(go mod download -C tests/kafka/go -json github.com/twmb/franz-go | jq -er .Dir)
  go test -C "$module/pkg/kgo" -c -vet=off -o "$PWD/build/kafka/kgo.test"
  ln -sfn "$module/pkg/kgo" build/kafka/kgo
}

prepare_kills() {
  install_etcd build/tools/bin
  write_kafka_classpath
}

prepare_connect() { write_kafka_classpath connect; }

prepare_recipes() {
  lint_go_module tests/kafka_long/collector
  go build -C tests/kafka_long/collector -o "$PWD/build/kafka/collector"
  [[ -d build/kafka/rsyslog ]] || unpack_packages build/kafka/rsyslog rsyslog rsyslog-kafka
}

# isolated COMMAND...: with a loopback of its own. The recipes name Kafka's usual port, and
# franz-go's tests call ports where they expect nobody.
isolated() {
  local options=(--net)
  ((EUID == 0)) || options+=(--map-root-user)
  unshare "${options[@]}" sh -c 'ip link set lo up && exec "$@"' sh "$@"
}

# FIRMLOG_PARTS names files: "franz kills" is test_franz.py and test_kills.py.
run() {
  local part paths=()
  use_go
  install_python_tools
  mkdir -p build/kafka
  for part in ${FIRMLOG_PARTS:-kills recipes franz connect}; do
    paths+=("tests/kafka_long/test_$part.py")
    [[ -f ${paths[-1]} ]] || die "there is no ${paths[-1]}"
    "prepare_$part"
  done
  [[ -n ${FIRMLOG_BUILD-} ]] || build release firmlogd firmlog_cli
  isolated build/venv/bin/pytest -n "$jobs" --dist loadgroup --timeout 1800 \
    -raP --show-capture stdout "${paths[@]}"
}
