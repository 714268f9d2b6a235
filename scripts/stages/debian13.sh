# Runs the tarball, and then scripts/run and scripts/package, in a bare root of Debian 13.
source tests/containers/stage.sh
packages+=(debootstrap git)

run() {
  local root=$PWD/build/debian13
  make_tarball
  as_root rm -rf --one-file-system "$root"
  as_root debootstrap --variant=minbase trixie "$root" >build/logs/debootstrap.log
  FIRMLOG_OTHER_ROOT=$root pytest_as_root tests/containers/test_tarball.py -k readme

  as_root mkdir "$root/src"
  git ls-files -z --cached --others --exclude-standard | tar -c --null -T - |
    as_root tar -x -C "$root/src"
  as_root cp /etc/hosts /etc/resolv.conf "$root/etc"
  # The daemon ends with the namespace, and listens on no port of the host's. The
  # kernel's settings are the host's too, and a package's script may set them.
  # shellcheck disable=SC2016  # The inner shell expands them.
  as_root unshare --pid --fork --mount-proc="$root/proc" chroot "$root" bash -ec '
    mount --bind -o ro /proc/sys /proc/sys
    cd /src
    scripts/run --version
    scripts/run --listen off --metrics off &
    export PATH=$PWD/build/bin:$PATH FIRMLOG_SERVER=unix:
    firmlog --timeout 60s create events
    firmlog --server ring: append events "hello, world"
    [[ $(firmlog read events) == "hello, world" ]]
    scripts/package'
}
