# The same at length: 1,000 kills, a 20-minute soak and the largest limits.
source tests/torture/stage.sh

run() {
  export FIRMLOG_SEED=${FIRMLOG_SEED:-$((RANDOM + 1))}
  say "FIRMLOG_SEED=$FIRMLOG_SEED"
  run_tortures --long --timeout 7200 --capture no
}
