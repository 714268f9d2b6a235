"""The tarball, in a root that has nothing else, or in $FIRMLOG_OTHER_ROOT."""

import os
import re
import shutil
from pathlib import Path

import pytest

from harness import ROOT, background, output, run


def unpack(tarball, folder):
    folder.mkdir()
    output("tar", "-xf", tarball, "-C", folder, "--strip-components=1")
    return folder


def test_the_readmes_first_example(tarball, directory, network):
    root = Path(os.environ.get("FIRMLOG_OTHER_ROOT", directory))
    unpack(tarball, root / "unpacked")
    (commands,) = re.findall(r"(?s)\nfirmlog create .*?(?=```)", (ROOT / "README.md").read_text())
    (directory / "lines").write_text("one\ntwo\n")
    commands = commands.replace("/var/log/dpkg.log", f"{directory}/lines")
    define = f'firmlog() {{ chroot {root} /unpacked/bin/firmlog --timeout 60s "$@"; }}'
    with background(*network.on_hub("chroot", root, "/unpacked/bin/firmlogd", "--data=/data")):
        printed = output(*network.on_hub("bash", "-ec", define + commands))
    assert "hello, world\none\ntwo\n" in printed


def test_it_loads_nothing_of_the_hosts_and_keeps_its_name(tarball, directory):
    folder = unpack(tarball, directory / "any: $name; é")
    (directory / "link").symlink_to(folder / "bin/firmlogd")
    socket = f"{directory}/socket"
    flags = f"--data={directory}/data", f"--socket={socket}", "--listen=off", "--metrics=off"
    with background(directory / "link", *flags, "--journal-size=16MiB") as daemon:
        output(folder / "bin/firmlog", f"--server=ring:{socket}", "--timeout=60s", "info")
        assert Path(f"/proc/{daemon.pid}/comm").read_text() == "firmlogd\n"
        libraries = re.findall(r"/.*\.so.*", Path(f"/proc/{daemon.pid}/maps").read_text())
        refusal = run(
            *(folder / "bin/firmlog-postgres", f"--server=ring:{socket}", "restore", "wal"),
            *("00000002.history", directory / "history"),
        )
    assert {Path(each).parent for each in libraries} == {folder / "lib"}
    assert refusal.stderr == 'firmlog-postgres: log "wal" does not exist\n'

    shutil.rmtree(folder / "lib")
    assert "Keep bin/, lib/ and libexec/ together" in run(folder / "bin/firmlog").stderr


@pytest.mark.parametrize(
    ("package", "holder"),
    [
        ("libc6", "Free Software Foundation"),
        ("libcurl4", "Stenberg"),
        ("libcli11-dev", "Cincinnati"),
    ],
)
def test_it_has_its_libraries_notices(tarball, directory, package, holder):
    notices = unpack(tarball, directory / "unpacked") / "share/notices"
    (notice,) = notices.glob(f"{package}*")
    assert holder in notice.read_text()
    assert re.search(rf"(?m)^{notice.name} +\S+ +\d", (notices / "README").read_text())
    assert (notices / "common-licenses/LGPL-2.1").is_file()
