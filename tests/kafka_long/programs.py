"""Other people's programs, which run beside a daemon for minutes."""

import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from harness import Daemon
from victim import Rpc

# Clients back off for many seconds, and a JVM on a busy machine starts slowly.
PATIENCE_SECONDS = 180

AnyProgram = TypeVar("AnyProgram", bound="Program")


def bodies(daemon: Daemon, log: str) -> list[str]:
    """The log's records, as the native API gives them."""
    return [record.body.decode() for record in Rpc(daemon).read(log=log)]


class Program:
    """It can be started again and again. A test that fails shows the end of its output."""

    def __init__(self, output: Path, *command: str | Path, **environment: str) -> None:
        self.output = output
        self._command = command
        self._environment = os.environ | environment
        self.start()

    def __enter__(self: AnyProgram) -> AnyProgram:
        return self

    def __exit__(self, *failure: object) -> None:
        self.kill()
        if failure[0]:
            print(f"{self.output}:\n{self.output.read_text(errors='replace')[-3000:]}")

    def start(self) -> None:
        with self.output.open("a") as file:
            self._process = subprocess.Popen(
                self._command, stdout=file, stderr=file, env=self._environment
            )

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait(PATIENCE_SECONDS)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def wait_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert self._process.poll() is None, f"{self.output.name} has exited"
            assert time.monotonic() < deadline, f"{self.output.name} never got that far"
            time.sleep(0.1)
