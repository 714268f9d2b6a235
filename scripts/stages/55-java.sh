# Checks, tests and installs the Java client, and runs its example.
packages=("${cpp_packages[@]}" openjdk-17-jdk-headless maven ca-certificates)

run() {
  build release firmlogd firmlog_cli firmlog_c
  export FIRMLOGD=$PWD/build/bin/firmlogd FIRMLOG_LIBRARY=$PWD/build/lib/libfirmlog.so
  # Maven ends before the optimizing compiler would pay for itself.
  export MAVEN_OPTS="${MAVEN_OPTS:-} -XX:TieredStopAtLevel=1"
  mvn -B -ntp -f client/java spotless:check install
  mvn -B -q -f examples/java spotless:check
  client/java/check-install.sh
}
