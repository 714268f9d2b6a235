# Checks and tests the Go client and its example, and checks the tests that are in Go.
packages=("${cpp_packages[@]}" "${go_packages[@]}" libsqlite3-dev)

# check_go_module DIRECTORY
check_go_module() {
  lint_go_module "$1"
  [[ -n ${FIRMLOGD-} ]] || build_programs
  FIRMLOGD=${FIRMLOGD:-$PWD/build/bin/firmlogd} CGO_ENABLED=1 \
    go test -C "$1" -race -vet=off -count=1 ./...
}

run() {
  use_go
  lint_go_module tests/faults
  lint_go_module tests/kafka/go
  oldest_go build ./...
  oldest_go vet ./...
  check_go_module client/go
  # The system's SQLite saves a minute of compiling.
  GOFLAGS="$(go env GOFLAGS) -tags=libsqlite3" check_go_module examples/go
}
