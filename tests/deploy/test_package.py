"""The Debian package, unpacked. Only deploy/vm/run installs and removes it."""

import gzip
import os
import re
from pathlib import Path

import pytest

from harness import BUILD, ROOT, output
from service import Service


@pytest.fixture(scope="module")
def package(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return Path(output(ROOT / "deploy/debian/assemble", BUILD, tmp_path_factory.mktemp("deb"))[:-1])


@pytest.fixture(scope="module")
def tree(package: Path) -> Path:
    output("dpkg-deb", "--raw-extract", package, package.parent / "tree")
    return package.parent / "tree"


def test_dpkg_owns_the_settings_but_no_data(package: Path, tree: Path) -> None:
    assert {path.name for path in tree.iterdir()} == {"DEBIAN", "etc", "lib", "usr"}
    assert (tree / "DEBIAN/conffiles").read_text() == "/etc/firmlog/firmlogd.conf\n"
    assert (tree / "lib/systemd/system/firmlog.service").is_file()
    assert (tree / "lib/systemd/system/firmlog-postgres@.service").is_file()
    assert (tree / "usr/include/firmlog/v1/firmlog.proto").is_file()
    depends = output("dpkg-deb", "--field", package, "Depends")
    assert all(name in depends for name in ("libgrpc", "libpmem1", "libpq5", "libsystemd0"))
    for line in output("dpkg-deb", "--contents", package).splitlines():
        assert re.match(r"(lrwxrwxrwx|[-d]rw.r-.r-.) root/root", line)


def test_it_makes_the_user_and_the_client_group(tree: Path, directory: Path) -> None:
    (directory / "etc").mkdir()
    as_root = [] if os.geteuid() == 0 else ["fakeroot"]
    users = tree / "usr/lib/sysusers.d/firmlog.conf"
    output(*as_root, "systemd-sysusers", f"--root={directory}", users)
    assert re.match(r"firmlog:x:[1-9].*nologin", (directory / "etc/passwd").read_text())
    assert re.search(r"firmlog-clients:x:\d+:firmlog\n", (directory / "etc/group").read_text())


def with_credentials(config: str, directory: Path) -> str:
    """Makes certificates and rights, and returns the settings with their paths."""
    output(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"),
        *("-out", directory / "own.crt", "-keyout", directory / "own.key"),
    )
    (directory / "access").write_text(f"user:{os.getuid()} admin *\n")
    config = re.sub(r"/etc/firmlog/\w+\.(crt|key)", rf"{directory}/own.\1", config)
    return config.replace("/etc/firmlog/access", f"{directory}/access")


def test_its_daemon_takes_its_config_and_serves_a_c_program(tree: Path, directory: Path) -> None:
    (library,) = tree.glob("usr/lib/**/pkgconfig/firmlog.pc")
    program = directory / "append"
    output(
        *("cc", ROOT / "tests/client/installed/append.c", "-o", program),
        *output("pkg-config", "--cflags", "--libs", library).split(),
        f"-Wl,-rpath,{library.parents[1]}",
    )
    # With every example switched on, but for what only an installation has.
    text = re.sub(r"(?m)^#(?=\w)", "", (tree / "etc/firmlog/firmlogd.conf").read_text())
    text = text.replace("/var/lib/firmlog", f"{directory}/data")
    text = text.replace("firmlog-clients", str(os.getgid()))
    text = text.replace("latency-cpu = 0", f"latency-cpu = {min(os.sched_getaffinity(0))}")
    config = directory / "config"
    config.write_text(with_credentials(text, directory))
    check = [f"--config={config}", "--check-config", "--listen=127.0.0.1:0"]
    assert "orders, as a" in output(tree / "usr/bin/firmlogd", *check)
    # A member would wait for its group.
    config.write_text(re.sub(r"(?m)^(group|member|etcd|bootstrap|peer-).*", "", config.read_text()))
    with Service(directory, f"--config={config}", binaries=tree / "usr/bin") as service:
        assert service.hear() == "READY=1"
        service.cli("create", "orders")
        output(program, directory / "socket")
        assert service.cli("read", "orders") == "from C\n"


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("man1/firmlog.1", ["firmlog cursor set", "--expect-next LSN"]),
        ("man1/firmlog-postgres.1", ["firmlog-postgres trim", "--source CONNINFO"]),
        ("man5/firmlogd.conf.5", ["byte-order mark"]),
        ("man8/firmlogd.8", ["--journal-size SIZE", "--check-config"]),
    ],
)
def test_man_pages(tree: Path, page: str, words: list[str]) -> None:
    path = tree / f"usr/share/man/{page}.gz"
    assert output("mandoc", "-Tlint", "-Wwarning", path) == ""
    text = gzip.decompress(path.read_bytes()).decode().replace("\\-", "-")
    assert all(word in text for word in words)
