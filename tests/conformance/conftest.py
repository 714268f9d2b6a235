"""Runs each scenario that takes a `client` for every language and transport."""

from collections.abc import Callable, Iterator

import pytest

from harness import LANGUAGES, TRANSPORTS, Daemon, Driver

pytest.register_assert_rewrite("steps")


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Node has no ring, and would only speak gRPC again."""
    items[:] = [
        item
        for item in items
        if "[typescript-ring" not in item.name or "address" not in getattr(item, "fixturenames", ())
    ]


@pytest.fixture(scope="session")
def driver_of() -> Iterator[Callable[[str], Driver]]:
    """Keeps one process for each language, since a JVM is slow to start."""
    running: dict[str, Driver] = {}

    def find(language: str) -> Driver:
        if language in running and not running[language].in_step:
            running.pop(language).quit()
        if language not in running:
            running[language] = Driver(language)
        return running[language]

    yield find
    for driver in running.values():
        driver.quit()


@pytest.fixture
def daemon() -> Iterator[Daemon]:
    with Daemon() as started:
        yield started


@pytest.fixture(params=LANGUAGES)
def driver(request: pytest.FixtureRequest, driver_of: Callable[[str], Driver]) -> Driver:
    return driver_of(request.param)


@pytest.fixture(params=TRANSPORTS)
def address(request: pytest.FixtureRequest, daemon: Daemon) -> str:
    return daemon.address(request.param)


@pytest.fixture
def client(driver: Driver, daemon: Daemon, address: str) -> Iterator[Driver]:
    """A connected driver. The daemon has one empty log, "a"."""
    driver.connect(address=address)
    driver.create_log(log="a")
    yield driver
    if driver.in_step:
        daemon.revive()  # Or appends left by a failed scenario wait out their deadline.
        driver.close()
