# Checks the formatting of the C, C++, Go and Python sources.
source scripts/python.sh
packages=(clang-format-19 "${go_packages[@]}" "${python_packages[@]}")

check_format() {
  find_sources -name '*.cc' -o -name '*.c' -o -name '*.h' |
    xargs -0 clang-format-19 --dry-run -Werror
  use_go
  local unformatted
  unformatted=$(find_sources -name '*.go' | xargs -0 gofmt -l)
  [[ -z $unformatted ]] || die "run gofmt -w on: $unformatted"
  install_python_tools
  build/venv/bin/ruff format --check
}

run() { check_format; }
