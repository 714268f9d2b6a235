# As root, strikes a real group with each kind of fault, and checks its history.
source tests/faults/stage.sh

run() { run_faults 10m; }
