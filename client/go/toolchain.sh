# shellcheck shell=bash
# Getting a Go that is new enough for the tools and tests. Debian 12 has 1.19.

# The Debian packages that use_go needs.
go_packages=(ca-certificates)
command -v go >/dev/null || go_packages+=(golang-go)

# Makes `go` and `gofmt` those of Go 1.26 or later, in this shell.
use_go() {
  local release=go1.27.3 minor=0 root
  if [[ $(go version) =~ go1\.([0-9]+) ]]; then minor=${BASH_REMATCH[1]}; fi
  if ((minor >= 26)); then
    root=$(go env GOROOT)
  elif ((minor >= 21)); then
    root=$(GOTOOLCHAIN=$release go env GOROOT)
  else
    root=$PWD/build/tools/$release
    # Two stages may ask at once.
    {
      flock 9
      [[ -d $root ]] || unpack_go "$release" "$root"
    } 9<client/go
  fi
  unset GOROOT
  PATH=$root/bin:$PATH
  # The client needs no cgo, and builds that agree on this share their cache.
  export CGO_ENABLED=0
}

# oldest_go ARGUMENTS...: runs, in client/go, the release that its go.mod names. Needs use_go.
oldest_go() {
  GOTOOLCHAIN=go$(go list -C client/go -m -f '{{.GoVersion}}') go -C client/go "$@"
}

# unpack_go RELEASE DIRECTORY: what GOTOOLCHAIN does, for a Go too old to have it.
unpack_go() {
  local module file
  module=golang.org/toolchain@v0.0.1-$1.$(go env GOOS)-$(go env GOARCH)
  say "Installing $1 into $2"
  go mod download "$module"
  mkdir -p "${2%/*}"
  rm -rf "$2.new"
  cp -r --no-preserve=mode "$(go env GOMODCACHE)/$module" "$2.new"
  # A module's archive can hold neither file modes nor other modules.
  chmod -R +x "$2.new/bin" "$2.new/pkg/tool"
  while IFS= read -r -d '' file; do
    mv "$file" "${file%_go.mod}go.mod"
  done < <(find "$2.new" -name _go.mod -print0)
  mv "$2.new" "$2"
}
