# shellcheck shell=bash
source client/go/toolchain.sh

# Puts nats-server and the Go load program in build/peers/bin.
install_nats() {
  use_go
  GOBIN=$PWD/build/peers/bin go install github.com/nats-io/nats-server/v2@v2.15.3
  go build -C bench/peers/go -o "$PWD/build/peers/bin/load" .
}
