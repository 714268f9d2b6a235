# Runs every test of firmlog-postgres with both, and with segments of 1 GiB.
source tests/postgres/stage.sh

run() { run_postgres_tests -n "$jobs" --thorough; }
