# Runs libFuzzer with ASan and UBSan on each parser, for FIRMLOG_FUZZ_SECONDS (600).
packages=("${sanitizer_packages[@]}")

# fuzz_one TARGET
fuzz_one() {
  local corpus=build-fuzz/corpus/$1 log=build-fuzz/$1.log
  mkdir -p "$corpus"
  if FIRMLOG_FUZZ=$1 build-fuzz/bin/fuzzer -timeout=20 -close_fd_mask=2 -artifact_prefix="build-fuzz/$1-" \
    -max_total_time="${FIRMLOG_FUZZ_SECONDS:-600}" "$corpus" 2>"$log"; then
    echo "$1: $(grep -o 'cov: [0-9]*' "$log" | tail -n 1); $(tail -n 1 "$log")"
  else
    tail -n 40 "$log"
    return 1
  fi
}

run() {
  build fuzz fuzzer
  export -f fuzz_one
  # shellcheck disable=SC2016  # The inner shell expands it.
  build-fuzz/bin/fuzzer | xargs -P "$jobs" -n 1 bash -c 'fuzz_one "$0"'
}
