# Tests the S3 client and tiering against SeaweedFS, and through a proxy that fails.
source tests/tier/stage.sh

# They spend most of their time waiting for files to be sealed.
run() { run_tier_tests -n $((jobs + 3)) --dist=worksteal tests/tier; }
