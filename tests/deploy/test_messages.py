"""A daemon whose standard error nobody reads."""

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import (
    BUILD,
    PATIENCE_SECONDS,
    eventually,
    fetch,
    output,
    reserved_address,
    run,
)


class Unheard:
    """Its standard error is a pipe that is full from the start."""

    def __init__(self, directory: Path, stack: contextlib.ExitStack) -> None:
        os.mkfifo(directory / "pipe")
        self._pipe = os.open(directory / "pipe", os.O_RDWR | os.O_NONBLOCK)
        stack.callback(os.close, self._pipe)
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(self._pipe, b"\n" * 4096)
        self._heard = b""
        self.config = directory / "config"
        self.config.touch()
        self.server = f"--server=unix:{directory}/socket"
        self._metrics = stack.enter_context(reserved_address())
        with (directory / "pipe").open("w") as pipe:
            self.process = subprocess.Popen(
                [
                    BUILD / "bin/firmlogd",
                    *(f"--data={directory}/data", f"--socket={directory}/socket", "--listen=off"),
                    *("--journal-size=16MiB", f"--metrics={self._metrics}"),
                    f"--config={self.config}",
                ],
                stderr=pipe,
                cwd=directory,
            )
        stack.callback(self.process.wait)
        stack.callback(self.process.kill)
        eventually(lambda: run(BUILD / "bin/firmlog", self.server, "create", "a").returncode == 0)

    def dropped(self) -> int:
        metrics = fetch(f"http://{self._metrics}/metrics")
        return int(re.findall(r"\nfirmlog_dropped_messages_total (\d+)", metrics)[0])

    def read(self) -> str:
        with contextlib.suppress(BlockingIOError):
            self._heard += os.read(self._pipe, 1 << 20)
        return self._heard.decode()


@pytest.fixture
def daemon(directory: Path) -> Iterator[Unheard]:
    with contextlib.ExitStack() as stack:
        yield Unheard(directory, stack)


def test_it_serves_and_counts_what_it_drops(daemon: Unheard) -> None:
    daemon.config.write_text("\u00e9" * 100 + " = a long complaint at each reload\n")

    def overflows() -> bool:
        for _ in range(1000):
            daemon.process.send_signal(signal.SIGHUP)
            os.sched_yield()
        return daemon.dropped() > 0

    eventually(overflows)
    assert output(BUILD / "bin/firmlog", daemon.server, "append", "a", "x") == "1\n"
    eventually(lambda: "did not take them" in daemon.read())
    eventually(
        lambda: daemon.dropped() == sum(map(int, re.findall(r"take them: (\d+)", daemon.read())))
    )
    assert " ready\n" in daemon.read()
    daemon.process.terminate()
    assert daemon.process.wait(PATIENCE_SECONDS) == 0
    assert daemon.read().endswith(" stopped\n")


@pytest.mark.parametrize(
    ("sent", "status"), [(signal.SIGTERM, 0), (signal.SIGBUS, 1), (signal.SIGABRT, -signal.SIGABRT)]
)
def test_it_can_exit(daemon: Unheard, sent: signal.Signals, status: int) -> None:
    daemon.process.send_signal(sent)
    assert daemon.process.wait(PATIENCE_SECONDS) == status
