"""The fixture that the tests of deployment share."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest


@pytest.fixture
def directory() -> Iterator[Path]:
    """Not pytest's own, whose paths are too long for a socket."""
    with tempfile.TemporaryDirectory(prefix="firmlog-") as name:
        yield Path(name)
