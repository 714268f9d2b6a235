"""The fixture that the tests of metrics share."""

from collections.abc import Iterator

import pytest

from harness import background, eventually
from watched import Watched


@pytest.fixture(scope="module")
def loaded() -> Iterator[Watched]:
    """A daemon with a queue, and appends on both transports to a log with a quota and a cursor."""
    load = "bench", "--log=orders", "--rate=500", "--duration=3m"
    with Watched("emulated", "--kafka-listen=127.0.0.1:0") as daemon:
        daemon.cli("create", "orders", "--max-size=1GiB", "--when-full=refuse")
        daemon.cli("cursor", "set", "orders", "etl", "oldest", "--hold")
        daemon.cli("create", "jobs")
        daemon.cli("queue", "create", "jobs", "mail")
        ring, grpc = (daemon.cli_command(transport, *load) for transport in ("ring", "grpc"))
        with background(*ring), background(*grpc):
            eventually(lambda: daemon.scrape()["firmlog_appended_records_total"] > 0)
            yield daemon
