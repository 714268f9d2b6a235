"""Runs the real firmlogd as systemd would, and hears what it tells systemd."""

import contextlib
import os
import socket
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from harness import BUILD, PATIENCE_SECONDS, output, run
from threads import stuck

WATCHDOG_SECONDS = 0.5


def refused_start(directory: Path, status: int, *flags: str, wrapper: Sequence[str] = ()) -> str:
    """Both a start and --check-config must fail so, and make nothing. Returns the message."""
    command = (
        *(*wrapper, f"{BUILD}/bin/firmlogd", f"--data={directory}/data", "--journal-size=16MiB"),
        *(f"--socket={directory}/socket", "--listen=127.0.0.1:0", "--metrics=off", *flags),
    )
    before = sorted(directory.rglob("*"))
    check = run(*command, "--check-config")
    assert (check.returncode, check.stdout) == (status, ""), check.stderr
    start = run(*command)
    assert start.returncode == status, start.stderr
    assert check.stderr.removeprefix("firmlogd: ") in start.stderr
    assert sorted(directory.rglob("*")) == before
    return check.stderr


class Service:
    """Starts at once. Its store, sockets and messages are in `directory`."""

    def __init__(self, directory: Path, *flags: str, binaries: Path = BUILD / "bin") -> None:
        directory.mkdir(exist_ok=True)
        self._binaries = binaries
        self._messages = directory / "messages"
        self._socket = directory / "socket"
        notify = directory / "notify"
        notify.unlink(missing_ok=True)
        self._systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._systemd.bind(str(notify))
        places = f"--data={directory}/data", f"--socket={self._socket}"
        with self._messages.open("w") as file:
            self.process = subprocess.Popen(
                [
                    binaries / "firmlogd",
                    *places,
                    *("--listen=off", "--metrics=off", "--journal-size=16MiB"),
                    *flags,
                ],
                stderr=file,
                env={
                    **os.environ,
                    "NOTIFY_SOCKET": str(notify),
                    "WATCHDOG_USEC": str(int(WATCHDOG_SECONDS * 1e6)),
                },
            )

    def __enter__(self) -> "Service":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        self._systemd.close()

    def messages(self) -> str:
        return self._messages.read_text()

    def hear(self, timeout: float = PATIENCE_SECONDS) -> str | None:
        self._systemd.settimeout(timeout)
        try:
            return self._systemd.recv(4096).decode()
        except (TimeoutError, BlockingIOError):
            return None

    def forget(self) -> None:
        while self.hear(0):
            pass

    def keeps_feeding_the_watchdog(self) -> bool:
        self.forget()
        return all(self.hear() == "WATCHDOG=1" for _ in range(12))

    def falls_silent(self) -> bool:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.hear(WATCHDOG_SECONDS):
            if time.monotonic() > deadline:
                return False
        return True

    def command(self, *arguments: str) -> list[str]:
        return [str(self._binaries / "firmlog"), f"--server=ring:{self._socket}", *arguments]

    def cli(self, *arguments: str) -> str:
        return output(*self.command(*arguments))

    def stuck(self, thread_name: str) -> contextlib.AbstractContextManager[None]:
        return stuck(self.process.pid, thread_name)
