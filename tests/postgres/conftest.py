"""A world for each test, with the versions of PostgreSQL that it runs on."""

import pytest

from clusters import VERSIONS
from world import World


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="the slow cases too")


def pytest_configure(config):
    config.addinivalue_line("markers", "every_version: also without --thorough")
    config.addinivalue_line("markers", "thorough: only with --thorough")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("thorough"):
        items[:] = [item for item in items if not item.get_closest_marker("thorough")]


def pytest_generate_tests(metafunc):
    thorough = metafunc.config.getoption("thorough")
    if "world" in metafunc.fixturenames:
        every = thorough or metafunc.definition.get_closest_marker("every_version")
        metafunc.parametrize("world", list(VERSIONS) if every else ["debian"], indirect=True)
    if "segment_mib" in metafunc.fixturenames:
        metafunc.parametrize("segment_mib", [1, 16, 64, 1024] if thorough else [1, 64])


@pytest.fixture
def world(request):
    with World(request.param) as made:
        yield made
