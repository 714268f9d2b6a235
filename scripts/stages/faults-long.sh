# As root, strikes a real group with 208 faults, from a random seed.
source tests/faults/stage.sh

run() {
  ((EUID == 0)) || die "only root can make network namespaces"
  FIRMLOG_FAULTS=${FIRMLOG_FAULTS:-208} FIRMLOG_SEED=${FIRMLOG_SEED:-$((RANDOM + 1))} \
    run_faults 8h
}
