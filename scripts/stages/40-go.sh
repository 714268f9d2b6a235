# Checks and tests the Go client and its example, and checks tests/faults.
source client/go/toolchain.sh
packages=("${product_packages[@]}" "${go_packages[@]}" libsqlite3-dev)

# lint_go_module DIRECTORY
lint_go_module() {
  (
    cd "$1" || exit
    go mod tidy -diff
    go vet ./...
    "$staticcheck" ./...
  )
}

# check_go_module DIRECTORY
check_go_module() {
  lint_go_module "$1"
  CGO_ENABLED=1 go test -C "$1" -race -vet=off -count=1 ./...
}

run() {
  use_go
  if [[ -z ${FIRMLOGD:-} ]]; then
    build release firmlogd
    export FIRMLOGD=$PWD/build/bin/firmlogd
  fi

  local unformatted staticcheck=$PWD/build/tools/bin/staticcheck
  unformatted=$(gofmt -l client/go examples/go tests/faults)
  [[ -z $unformatted ]] || die "run gofmt -w on: $unformatted"
  client/go/generate --check
  go build -C client/go/tools -o "$staticcheck" honnef.co/go/tools/cmd/staticcheck

  check_go_module client/go
  lint_go_module tests/faults
  # The system's SQLite saves a minute of compiling.
  GOFLAGS="$(go env GOFLAGS) -tags=libsqlite3" check_go_module examples/go
}
