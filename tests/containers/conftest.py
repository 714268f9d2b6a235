"""The tarball and the image that the stage has made."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import output
from networks import Network
from runtime import Image


@pytest.fixture
def directory() -> Iterator[Path]:
    """Not pytest's own, whose paths are too long for a socket."""
    with tempfile.TemporaryDirectory(prefix="firmlog-") as name:
        yield Path(name)


@pytest.fixture
def network(directory: Path) -> Iterator[Network]:
    with Network(directory / "hosts") as made:
        yield made


@pytest.fixture(scope="session")
def tarball() -> Path:
    return Path(os.environ["FIRMLOG_TARBALL"])


@pytest.fixture(scope="session")
def version(tarball: Path) -> str:
    return tarball.name.split("-")[1]


@pytest.fixture(scope="session")
def image(version: str) -> Iterator[Image]:
    archive = Path(os.environ["FIRMLOG_IMAGE"])
    with tempfile.TemporaryDirectory(prefix="firmlog-") as name:
        output("tar", "-xf", archive, "-C", name)
        output("umoci", "unpack", f"--image={name}:{version}", f"{name}/bundle")
        yield Image(archive, Path(name))
