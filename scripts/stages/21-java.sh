# Checks, tests and installs the Java client, and runs its example.
packages=("${cpp_packages[@]}" openjdk-17-jdk-headless maven ca-certificates)

run() {
  build_programs
  export FIRMLOGD=$PWD/build/bin/firmlogd FIRMLOG_LIBRARY=$PWD/build/lib/libfirmlog.so
  mvn -B -ntp -f client/java spotless:check install
  mvn -B -q -f examples/java spotless:check
  mvn -B -q -f bench/peers/java spotless:check
  mvn -B -q -f tests/kafka/java spotless:check
  client/java/check-install.sh
}
