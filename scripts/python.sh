# shellcheck shell=bash
# What the stages that use Python or Node.js share.
# shellcheck disable=SC2034  # The stages use the lists of packages.

python_packages=(python3 python3-venv ca-certificates)
node_packages=(ca-certificates)
command -v npm >/dev/null || node_packages+=(npm)

# Or every process would compile pytest and gRPC again.
unset PYTHONDONTWRITEBYTECODE

# Makes build/venv, with the tools and with the client as it is in the checkout.
install_python_tools() (
  local pins=scripts/python-tools.txt
  exec 9<$pins && flock 9 # Two stages may ask at once.
  cmp -s "$pins" build/venv/installed.txt && return
  say "Installing Python tools into build/venv"
  python3 -m venv --clear build/venv
  build/venv/bin/pip install --quiet --disable-pip-version-check --no-compile \
    -r "$pins" -e client/python
  cp "$pins" build/venv/installed.txt
)

# Makes build/peers/venv, for the benchmarks that plot.
install_matplotlib() {
  local pins=bench/peers/requirements.txt venv=build/peers/venv
  cmp -s $pins $venv/installed.txt && return
  install_packages "${python_packages[@]}"
  python3 -m venv --clear $venv
  $venv/bin/pip install --quiet --disable-pip-version-check -r $pins
  cp $pins $venv/installed.txt
}

# install_node_packages SOURCE TARGET: what SOURCE/package-lock.json pins.
install_node_packages() (
  exec 9<"$1" && flock 9
  cmp -s "$1/package-lock.json" "$2/installed.json" && return
  mkdir -p "$2"
  cp "$1/package.json" "$1/package-lock.json" "$2"
  (cd "$2" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error)
  cp "$1/package-lock.json" "$2/installed.json"
)

# write_python_driver NAME [FLAG]
write_python_driver() {
  install_python_tools
  mkdir -p build/conformance
  printf '#!/usr/bin/env bash\nexec %q %q %s\n' "$PWD/build/venv/bin/python" \
    "$PWD/tests/conformance/python/driver.py" "${2-}" >"build/conformance/$1"
  chmod +x "build/conformance/$1"
}
