# shellcheck shell=bash
# The Debian packages that firmlog needs, and installing them.
# shellcheck disable=SC2034  # The stages use the lists.

# For the programs.
product_packages=(
  g++ cmake ninja-build pkg-config libgrpc++-dev libprotobuf-dev nlohmann-json3-dev
  protobuf-compiler protobuf-compiler-grpc libabsl-dev libpmem-dev libcli11-dev
  libspdlog-dev libisal-dev libsystemd-dev libssl-dev prometheus-cpp-dev libcivetweb-dev
  libnghttp2-dev libuv1-dev zlib1g-dev liblz4-dev libsnappy-dev libzstd-dev
  libcurl4-openssl-dev libpugixml-dev libre2-dev libpq-dev
)

# For the C++ tests as well, and then for the benchmarks or the sanitizers.
cpp_packages=("${product_packages[@]}" libgtest-dev libgmock-dev jq openssl)
bench_packages=("${cpp_packages[@]}" libpmemblk-dev libpmemlog-dev libpmemobj-dev)
sanitizer_packages=("${cpp_packages[@]}" clang-19 libclang-rt-19-dev llvm-19)

say() { printf '%s\n' "$*" >&2; }

die() {
  say "${0##*/}: $*"
  exit 1
}

cannot_build() {
  die "cannot build here: $*.
The build is tested on Debian 12 and 13. The tarball runs on any Linux with nothing installed:
make it with scripts/package tar on one of those, or anywhere with
  docker build -f Containerfile --target tarball --output . ."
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
    "${missing[@]}" >&2 || cannot_build "apt-get could not install all of ${missing[*]}"
}

# build_product ROOT TARGET...: into ROOT/build, which it configures if nobody has.
build_product() {
  local root=$1 tool said
  shift
  for tool in cmake ninja pkg-config "${CXX:-c++}"; do
    command -v "${tool%% *}" >/dev/null || cannot_build "there is no $tool"
  done
  if [[ ! -e $root/build/build.ninja && ! -e $root/build/Makefile ]]; then
    say "Building firmlog. The first build takes a few minutes."
    # Only its chatter names a library that is missing.
    if ! said=$(cmake -S "$root" -B "$root/build" -G Ninja \
      -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 2>&1); then
      echo "$said" >&2
      cannot_build "CMake has named what is missing, above"
    fi
  fi
  cmake --build "$root/build" -j "${FIRMLOG_JOBS:-$(nproc)}" --target "$@" >&2 ||
    cannot_build "the first error is above"
}

# unpack_packages DIR PACKAGE...: makes DIR, with their files. Installing them would start
# a system service.
unpack_packages() (
  local target=$1 scratch package
  shift
  say "Unpacking Debian's $*"
  scratch=$(mktemp -d)
  if ((EUID == 0)); then apt-get update -qq >&2 || true; fi
  (cd "$scratch" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$@") >&2 ||
    die "cannot download $*: run apt-get update"
  for package in "$scratch"/*.deb; do dpkg-deb --extract "$package" "$scratch/files"; done
  mv "$scratch/files" "$target"
  rm -r "$scratch"
)

# unpack_server DIR PACKAGE PROGRAM: unless PROGRAM is on PATH, puts Debian's into DIR.
unpack_server() (
  mkdir -p "$1"
  exec 9<"$1" && flock 9 # Two stages may ask at once.
  if [[ -x $1/$3 ]] || command -v "$3" >/dev/null; then return; fi
  command -v apt-get >/dev/null || die "put $3 on PATH"
  local scratch
  scratch=$(mktemp -d)
  unpack_packages "$scratch/files" "$2"
  install -D "$(PATH=$scratch/files/usr/bin:$scratch/files/usr/sbin type -P "$3")" "$1/$3"
  rm -r "$scratch"
)

# install_etcd DIR: one on PATH must be 3.4 or later.
install_etcd() { unpack_server "$1" etcd-server etcd; }

# install_conda_package PACKAGE=VERSION: into build/tools/PACKAGE, unless it is there.
install_conda_package() (
  local name=${1%%=*}
  mkdir -p build/tools
  exec 9<build/tools && flock 9 # Two stages may ask at once.
  [[ ! -e build/tools/$name/$1 ]] || return 0
  command -v micromamba >/dev/null || die "put micromamba on PATH, to install $name"
  say "Installing $name into build/tools/$name"
  rm -rf "build/tools/$name"
  micromamba create -y -q -p "$PWD/build/tools/$name" --override-channels -c conda-forge "$1"
  touch "build/tools/$name/$1"
)

# install_from_conda PROGRAM PACKAGE=VERSION: for what Debian lacks. It puts PROGRAM into
# build/tools/bin, unless it is there or on PATH.
install_from_conda() (
  local name=${2%%=*}
  mkdir -p build/tools/bin
  if [[ -x build/tools/bin/$1 ]] || command -v "$1" >/dev/null; then return; fi
  install_conda_package "$2"
  ln -sf "../$name/bin/$1" "build/tools/bin/$1"
)
