# shellcheck shell=bash
# Valkey, for the benchmarks that measure it.

install_valkey() {
  if [[ -x build/peers/valkey/bin/valkey-server ]] || command -v valkey-server >/dev/null; then
    return
  elif command -v micromamba >/dev/null; then
    micromamba create -q -y -p "$PWD/build/peers/valkey" -c conda-forge valkey-server=9.1.0
  else
    # Debian 12 has no Valkey.
    install_packages redis-server
  fi
}
