# Tries Kafka's port with stock clients, Kafka's own commands and frames made by hand.
source scripts/python.sh
source scripts/kafka.sh
packages=(
  "${cpp_packages[@]}" "${python_packages[@]}" "${node_packages[@]}" "${go_packages[@]}"
  "${kafka_java_packages[@]}" kcat
)

run() {
  install_etcd build/tools/bin
  install_python_tools
  install_node_packages tests/kafka/node build/kafka/node
  use_go
  go build -C tests/kafka/go -o "$PWD/build/kafka/franz"
  once write_kafka_classpath
  [[ -n ${FIRMLOG_BUILD-} ]] || build_programs
  # The clients spend most of their time waiting for their own timers.
  build/venv/bin/pytest -n $((jobs + 3)) --dist=loadgroup tests/kafka
}
