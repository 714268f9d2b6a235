"""Runs each scenario that takes a `stock` with every stock client."""

from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from harness import certify
from scenes import serving
from stock import LANGUAGES, Stock
from victim import Victim


@pytest.fixture(scope="session")
def stock_of(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[[str], Stock]]:
    """Keeps one process for each language, since a JVM is slow to start."""
    running: dict[str, Stock] = {}

    def find(language: str) -> Stock:
        if language in running and not running[language].in_step:
            running.pop(language).quit()
        if language not in running:
            running[language] = Stock(language, tmp_path_factory.mktemp(language))
        return running[language]

    yield find
    for stock in running.values():
        stock.quit()


@pytest.fixture(params=LANGUAGES)
def stock(request: pytest.FixtureRequest, stock_of: Callable[[str], Stock]) -> Stock:
    return stock_of(request.param)


@pytest.fixture
def daemon() -> Iterator[Victim]:
    with serving() as started:
        yield started


@pytest.fixture(scope="session")
def keys(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Holds ca.crt, and logs.example.crt from that authority."""
    directory = tmp_path_factory.mktemp("keys")
    certify(directory, "ca")
    certify(directory, "logs.example", "ca")
    return directory
