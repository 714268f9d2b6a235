# shellcheck shell=bash
# The Debian 12 packages that firmlog needs, and installing them.
# shellcheck disable=SC2034  # The stages use the lists.

# For firmlogd and firmlog.
product_packages=(
  g++ cmake ninja-build pkg-config libgrpc++-dev libprotobuf-dev
  protobuf-compiler protobuf-compiler-grpc libabsl-dev libpmem-dev libcli11-dev
  libspdlog-dev libisal-dev libsystemd-dev libssl-dev prometheus-cpp-dev libcivetweb-dev
  libnghttp2-dev libuv1-dev zlib1g-dev
)

# For the C++ tests as well, and then for the benchmarks or the sanitizers.
cpp_packages=("${product_packages[@]}" libgtest-dev libgmock-dev nlohmann-json3-dev jq openssl)
bench_packages=("${cpp_packages[@]}" libpmemblk-dev libpmemlog-dev libpmemobj-dev)
sanitizer_packages=("${cpp_packages[@]}" clang-19 libclang-rt-19-dev llvm-19)

say() { printf '%s\n' "$*" >&2; }

die() {
  say "${0##*/}: $*"
  exit 1
}

# install_packages PACKAGE...: installs those that are missing.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    say "There is no apt-get, so nothing is installed. Debian would need: $*"
    return
  fi
  local package missing=() as_root=()
  for package in $(printf '%s\n' "$@" | sort -u); do
    if [[ $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) != \
      installed* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)); then
    command -v sudo >/dev/null ||
      die "there is no sudo; as root, run:" \
        "apt-get update && apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
  # The source that fails may be one that firmlog does not need.
  "${as_root[@]}" apt-get update -qq >&2 ||
    say "apt-get update failed; trying the package lists that are here."
  # A machine that has just booted may still be installing its own updates.
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 \
    "${missing[@]}" >&2
}

# unpack_server DIR PACKAGE PROGRAM: unless PROGRAM is on PATH, puts Debian's into DIR.
# The package is unpacked and not installed, since that would start a system service.
unpack_server() (
  mkdir -p "$1"
  exec 9<"$1" && flock 9 # Two stages may ask at once.
  if [[ -x $1/$3 ]] || command -v "$3" >/dev/null; then return; fi
  command -v apt-get >/dev/null || die "put $3 on PATH"
  say "Unpacking Debian's $2 into $1"
  local scratch
  scratch=$(mktemp -d)
  if ((EUID == 0)); then apt-get update -qq >&2 || true; fi
  (cd "$scratch" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$2") >&2 ||
    die "cannot download $2: run apt-get update, or put $3 on PATH"
  dpkg-deb --extract "$scratch/$2"_*.deb "$scratch"
  install -D "$scratch"/usr/*bin/"$3" "$1/$3"
  rm -r "$scratch"
)

# install_etcd DIR: one on PATH must be 3.4 or later.
install_etcd() { unpack_server "$1" etcd-server etcd; }
