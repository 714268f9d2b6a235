"""What is particular to Python. tests/conformance checks the rest."""

from collections.abc import Iterator

import pytest

import firmlog
from harness import LIBRARY, TRANSPORTS, Daemon


@pytest.fixture
def daemon(monkeypatch: pytest.MonkeyPatch) -> Iterator[Daemon]:
    """Has one empty log, "a", and is where programs connect by default."""
    with Daemon() as started:
        monkeypatch.setenv("FIRMLOG_LIBRARY", str(LIBRARY))
        monkeypatch.setenv("FIRMLOG_SERVER", started.tcp)
        started.cli("create", "a")
        yield started


@pytest.fixture(params=TRANSPORTS)
def address(request: pytest.FixtureRequest, daemon: Daemon) -> str:
    return daemon.address(request.param)


@pytest.fixture
def client(address: str) -> Iterator[firmlog.Client]:
    with firmlog.connect(address) as connected:
        yield connected


@pytest.fixture
def log(client: firmlog.Client) -> firmlog.Log:
    """The log "a", holding one record."""
    handle = client.log("a")
    handle.append(b"first")
    return handle
