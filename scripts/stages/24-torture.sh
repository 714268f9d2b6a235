# Kills and starves the real daemon, damages its files, and tries its limits.
source tests/torture/stage.sh

run() { run_tortures -n $((jobs + 1)) --dist loadgroup; }
