# shellcheck shell=bash
# What the short and the long run of faults share.

# shellcheck disable=SC2034,SC2154  # scripts/test reads the one and sets the other.
packages=("${cpp_packages[@]}" "${go_packages[@]}" iproute2 nftables)

# run_faults TIMEOUT
run_faults() {
  use_go
  if [[ -z ${FIRMLOGD:-} ]]; then
    build_programs
    export FIRMLOGD=$PWD/build/bin/firmlogd
  fi
  if ((EUID == 0)); then install_etcd build/tools/bin; fi
  PATH+=:$PWD/build/tools/bin:/usr/sbin
  go test -C tests/faults -v -vet=off -count=1 -timeout "$1"
}
