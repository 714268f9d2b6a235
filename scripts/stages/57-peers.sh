# Checks the Go and Java load programs of bench/peers, without running them.
source client/go/toolchain.sh
packages=("${go_packages[@]}" openjdk-17-jdk-headless maven)

run() {
  use_go
  local unformatted staticcheck=$PWD/build/tools/bin/staticcheck
  unformatted=$(gofmt -l bench/peers/go)
  [[ -z $unformatted ]] || die "run gofmt -w on: $unformatted"
  go build -C client/go/tools -o "$staticcheck" honnef.co/go/tools/cmd/staticcheck
  (cd bench/peers/go && go mod tidy -diff && go vet ./... && "$staticcheck" ./...)
  MAVEN_OPTS="${MAVEN_OPTS:-} -XX:TieredStopAtLevel=1" \
    mvn -B -q -f bench/peers/java spotless:check compile
}
