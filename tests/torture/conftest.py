"""What the tortures share. Each has a short form, and a long one for --long."""

import os
import resource
from collections.abc import Iterator
from pathlib import Path

import pytest

from volumes import small_volume

pytest.register_assert_rewrite("crowd", "victim")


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
    with small_volume("size=64m,nr_inodes=64") as path:
        yield path
