# Tests firmlog-postgres with Debian's PostgreSQL, and its recoveries with conda-forge's too.
source tests/postgres/stage.sh

run() { run_postgres_tests -n $((jobs + 1)); }
