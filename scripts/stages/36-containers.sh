# Tests the tarball, the image under runc, and the Helm chart's pods in namespaces.
source tests/containers/stage.sh
packages+=(buildah curl kcat libseccomp2 uidmap umoci)

run() {
  install_etcd build/tools/bin
  unpack_server build/tools/bin runc runc
  install_from_conda helm kubernetes-helm=4.2
  make_tarball
  FIRMLOG_IMAGE=$(deploy/image/assemble "$FIRMLOG_TARBALL" build/containers)
  export FIRMLOG_IMAGE
  pytest_as_root -n "$jobs" --dist=loadfile tests/containers
}
