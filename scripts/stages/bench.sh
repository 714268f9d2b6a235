# Builds and lints the benchmarks and the peers' load programs, and checks the papers' baselines.
packages=("${bench_packages[@]}" "$tidy" "${go_packages[@]}" openjdk-17-jdk-headless maven)

run() {
  build bench bench/all
  run_tidy bench/papers bench/peers/{floor,load} 'bench(?!/papers/|/peers/)'
  run_ctest release -L papers --no-tests=ignore
  use_go
  lint_go_module bench/peers/go
  mvn -B -q -f client/java -Dmaven.test.skip install
  mvn -B -q -f bench/peers/java compile
  bench/peers/run-queues --smoke
  bench/peers/run-kafka --smoke --rows partitions,latency,history
}
