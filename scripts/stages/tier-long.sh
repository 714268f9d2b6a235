# Tiers through random kills, and has a member with 1 GiB join a group that holds 10.
# It needs 15 GiB of disk.
source tests/tier/stage.sh

run() { run_tier_tests --timeout 3600 tests/tier/long_runs.py; }
