# shellcheck shell=bash disable=SC2034
# The driver of the Go client.
source client/go/toolchain.sh
packages=("${go_packages[@]}")

build_driver() {
  use_go
  go build -C client/go -o "$PWD/build/conformance/go" ./internal/driver
}
