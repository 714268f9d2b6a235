# Tests the Debian package under systemd, in QEMU with an emulated NVDIMM.
packages=()

run() { deploy/vm/run; }
