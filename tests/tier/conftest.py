"""One SeaweedFS for the whole run, and a prefix and a proxy for each test."""

import contextlib
import os
import secrets
from collections.abc import Iterator

import pytest

from proxy import Proxy
from s3_client import S3Client
from seaweed import BUCKET, OWNER, Seaweed, running_seaweed
from stores import Store

# How the workers of pytest-xdist learn of the server.
_SERVER = "FIRMLOG_TEST_SEAWEED"


def pytest_configure(config: pytest.Config) -> None:
    # The programs get their endpoint and credentials from the tests, and no others.
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ |= dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], os.devnull)
    os.environ |= OWNER.variables()
    if not hasattr(config, "workerinput"):
        stack = contextlib.ExitStack()
        config.add_cleanup(stack.close)
        server = stack.enter_context(running_seaweed())
        os.environ[_SERVER] = f"{server.address} {server.filer}"


@pytest.fixture
def seaweed() -> Seaweed:
    return Seaweed(*os.environ[_SERVER].split())


@pytest.fixture
def prefix() -> str:
    return f"s3://{BUCKET}/{secrets.token_hex(6)}"


@pytest.fixture
def bucket(seaweed: Seaweed) -> Iterator[S3Client]:
    """It passes no proxy."""
    with S3Client(OWNER.variables()) as client:
        yield client.connect(seaweed.endpoint)


@pytest.fixture
def proxy(seaweed: Seaweed) -> Iterator[Proxy]:
    with Proxy(seaweed.address) as started:
        yield started


@pytest.fixture
def store(prefix: str, proxy: Proxy) -> Iterator[Store]:
    with Store(prefix, proxy.endpoint) as started:
        yield started
        print(started.output()[-4000:])  # It is shown if the test has failed.
