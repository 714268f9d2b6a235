"""Runs each scenario that takes a `client` with every stock client."""

import contextlib
from collections.abc import Callable, Iterator

import pytest

from brokers import Broker
from clients import NAMES, Client
from harness import RefusedError
from wire import Wire


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Keeps the tests that need a JVM on two workers."""
    for item in items:
        if "[java" in item.name or item.path.name == "test_tools.py":
            lane = "members" if item.path.name == "test_groups.py" else "others"
            item.add_marker(pytest.mark.xdist_group(lane))


@pytest.fixture(scope="session")
def spare_jvms() -> Iterator[list[Client]]:
    """They serve many tests, since they are slow to start."""
    spare: list[Client] = []
    yield spare
    for client in spare:
        client.driver.kill()


@pytest.fixture
def start_client(spare_jvms: list[Client]) -> Iterator[Callable[[str], Client]]:
    started: list[Client] = []

    def start(name: str) -> Client:
        started.append(spare_jvms.pop() if name == "java" and spare_jvms else Client(name))
        return started[-1]

    yield start
    for client in started:
        if client.name == "java" and client.driver.in_step:
            with contextlib.suppress(RefusedError):
                client.driver.close(abruptly=True)  # Its daemon may be gone.
                spare_jvms.append(client)
                continue
        client.driver.kill()


@pytest.fixture(params=NAMES)
def client(request: pytest.FixtureRequest, start_client: Callable[[str], Client]) -> Client:
    return start_client(request.param)


@pytest.fixture
def peer(client: Client, start_client: Callable[[str], Client]) -> Client:
    """Another process of the same client."""
    return start_client(client.name)


@pytest.fixture
def broker() -> Iterator[Broker]:
    with Broker() as started:
        yield started


@pytest.fixture
def wire(broker: Broker) -> Iterator[Wire]:
    with Wire(broker.kafka) as connection:
        connection.call("ApiVersions", 0)  # The daemon closes one that begins with a long silence.
        yield connection
