"""What the tortures share. Each has a short form, and a long one for --long."""

import ctypes
import os
import resource
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("crowd", "victim")

_CLONE_NEWNS = 0x20000


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--long", action="store_true", help="run the long forms")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "long: has no short form")
    # The tests and the daemons that they start each hold over a thousand sockets.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4096), most))


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.getoption("--long"):
        items[:] = [item for item in items if not item.get_closest_marker("long")]


@pytest.fixture
def long(request: pytest.FixtureRequest) -> bool:
    return bool(request.config.getoption("--long"))


@pytest.fixture
def seed() -> int:
    return int(os.environ.get("FIRMLOG_SEED", "1"))


@pytest.fixture(params=["block", "emulated"])
def medium(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture
def volume() -> Iterator[Path]:
    """A tmpfs of 64 MiB and 64 files, in a mount namespace that ends with this process."""
    if ctypes.CDLL(None).unshare(_CLONE_NEWNS) != 0:
        pytest.skip("mounting a filesystem needs root, with CAP_SYS_ADMIN")
    subprocess.check_call(["mount", "--make-rprivate", "/"])
    with tempfile.TemporaryDirectory(prefix="firmlog-") as path:
        subprocess.check_call(["mount", "-t", "tmpfs", "-o", "size=64m,nr_inodes=64", "none", path])
        yield Path(path)
        subprocess.check_call(["umount", "--lazy", path])
