# shellcheck shell=bash
# What the stages of scripts/test share.

jobs=${FIRMLOG_JOBS:-$(nproc)}

# find_sources [FIND TESTS]: the project's own files, each ending in a NUL.
find_sources() {
  find . \( -path './build' -o -path './build-*' -o -path ./data -o -name .git \
    -o -name .venv -o -name target -o -name node_modules \) -prune -o -type f \( "$@" \) -print0
}

# once COMMAND...: runs it unless it has succeeded in this run. Other callers wait for it.
run_id=$$.$EPOCHSECONDS
once() (
  local mark="$*"
  mark=build/once/${mark//\//_}
  mkdir -p build/once
  exec 9>>"$mark"
  flock 9
  [[ $(<"$mark") != "$run_id" ]] || exit 0
  "$@"
  echo "$run_id" >"$mark"
)

# idly COMMAND...: in a lane, runs it in the time that the others leave, to starve no test.
idly() (
  [[ -z ${lane-} ]] || chrt --idle --pid 0 "$BASHPID" || true
  "$@"
)

# build PRESET [TARGET...]: by default, the preset's targets.
build() {
  local preset=$1 options=()
  shift
  # Sanitizers make GCC warn of faults that are not there.
  if [[ $preset == @(release|bench|arm64) ]]; then options=(-DFIRMLOG_WERROR=ON); fi
  once cmake --preset "$preset" --log-level=WARNING "${options[@]}"
  once cmake --build --preset "$preset" -j "$jobs" ${1:+--target} "$@"
}

# Two ninjas must not share a directory, so the default stages use only these two.
build_programs() {
  build release firmlogd firmlog_{cli,postgres,c} {conformance,s3,stock}_driver
}
build_tests() {
  build_programs
  idly build release
}

# Maven ends before the optimizing compiler would pay for itself.
export MAVEN_OPTS="${MAVEN_OPTS-} -XX:TieredStopAtLevel=1"

compile_java() {
  mvn -B -q -f client/java test-compile dependency:build-classpath \
    -Dmdep.outputFile="$PWD/client/java/target/classpath"
}

build_staticcheck() {
  go build -C client/go/tools -o "$PWD/build/tools/bin/" honnef.co/go/tools/cmd/staticcheck
}

# lint_go_module DIRECTORY
lint_go_module() (
  local staticcheck=$PWD/build/tools/bin/staticcheck
  once build_staticcheck
  cd "$1" || exit
  go mod tidy -diff
  go vet ./...
  "$staticcheck" ./...
)

# 22 skips system headers, and so takes a third of the time. Only Debian 12's
# security archive has it.
tidy=clang-tidy-19
if grep -rqs '^[^#].*bookworm-security' /etc/apt/sources.list*; then tidy=clang-tidy-22; fi

# run_tidy PATHS...: checks the built targets of each, such as "cli|client", as one
# unit. Most of the time goes to parsing headers, which they then share.
run_tidy() {
  local root folders unit count=0
  root=$(pwd | sed 's/[^[:alnum:]/_-]/\\&/g')
  rm -rf build/tidy && mkdir build/tidy
  for folders; do
    unit=$PWD/build/tidy/$((++count))
    jq --arg ours "^$root/(build/)?($folders)[/.]" '
      map(select(.file | test($ours) and (test("\\.c$|\\.pb\\.cc$|(_headers|(cluster|standard)_proto)\\.dir/") | not)))
    ' build/compile_commands.json >"$unit.json"
    jq -r '.[] | "#include \"\(.file)\""' "$unit.json" >"$unit.cc"
    # Each flag that any of them has, quoted as it was.
    jq --arg file "$unit.cc" '{directory: env.PWD, $file, command: ([
      .[].command | scan(" (?:-isystem |-[DIW]|-std|-m)(?:\\\\.|\"(?:\\\\.|[^\"])*\"|[^ ])+")
    ] | "c++\(unique | add) \"\($file)\"")}' "$unit.json"
  done | jq -s '. + ($all[0] | map(select(.file | endswith(".c")) | .command |= gsub(" --param=[^ ]*"; "")))' \
    --slurpfile all build/compile_commands.json >build/tidy/compile_commands.json
  # To clang-tidy our .cc files are then headers, which the filter must admit.
  GLIBC_TUNABLES=glibc.malloc.hugetlb=1 "run-$tidy" -quiet -j "$jobs" -p build/tidy \
    -config-file .clang-tidy -checks=-bugprone-suspicious-include \
    -header-filter="^$root/(bench|cli|client|command|common|net|pmem|postgres|proto|server|tests)/"
}

# run_ctest PRESET [CTEST FLAGS]
run_ctest() {
  local launcher=()
  # GCC 12's sanitizers crash where the kernel randomizes 32 bits of an address.
  if [[ $1 != release ]] && setarch -R true 2>/dev/null; then
    launcher=(setarch -R)
  fi
  "${launcher[@]}" ctest -j "$jobs" --preset "$@"
}

source client/go/toolchain.sh
# The Debian packages that install_grpcurl needs.
# shellcheck disable=SC2034  # The stages use it.
grpcurl_packages=("${go_packages[@]}")

# Into build/tools/bin, which the test presets put on PATH.
install_grpcurl() {
  if [[ -x build/tools/bin/grpcurl ]] || command -v grpcurl >/dev/null; then
    return
  fi
  use_go
  say "Building grpcurl into build/tools/bin"
  go build -C client/go/tools -o "$PWD/build/tools/bin/grpcurl" \
    github.com/fullstorydev/grpcurl/cmd/grpcurl
}
