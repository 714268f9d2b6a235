# Runs every test of firmlog-postgres with both, with segments of 1 GiB, and through long silences.
source tests/postgres/stage.sh

run() { run_postgres_tests -n "$jobs" --thorough; }
