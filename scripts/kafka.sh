# shellcheck shell=bash
# What the stages that run Kafka's own programs share.
# shellcheck disable=SC2034  # The stages use the list of packages.

kafka_java_packages=(openjdk-17-jdk-headless maven ca-certificates)

# write_kafka_classpath [PROFILE]: compiles tests/kafka/java, and lists the jars of Kafka's
# client and tools, and those of the profile, in build/kafka/[PROFILE.]classpath.
write_kafka_classpath() {
  mvn -B -q -f tests/kafka/java ${1:+"-P$1"} compile dependency:build-classpath \
    -Dmdep.outputFile="$PWD/build/kafka/${1:+$1.}classpath"
}
