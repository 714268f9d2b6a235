# shellcheck shell=bash
# shellcheck disable=SC2034  # scripts/test reads it.
packages=(openjdk-17-jdk-headless maven ca-certificates)

build_driver() {
  local target=$PWD/client/java/target
  once compile_java
  mkdir -p build/conformance
  printf '#!/usr/bin/env bash\nexec java -cp %q dev.firmlog.conformance.Driver\n' \
    "$target/classes:$target/test-classes:$(<"$target/classpath")" >build/conformance/java
  chmod +x build/conformance/java
}
