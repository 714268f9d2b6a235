"""Runs the real firmlogd as systemd would, and hears what it tells systemd."""

import contextlib
import ctypes
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from harness import BUILD, PATIENCE_SECONDS

WATCHDOG_SECONDS = 0.5

_PTRACE_DETACH, _PTRACE_SEIZE, _PTRACE_INTERRUPT = 17, 0x4206, 0x4207
_WAIT_FOR_THREADS = 0x40000000


def run(*command: str | Path, stdin: str = "") -> "subprocess.CompletedProcess[str]":
    return subprocess.run(
        command, input=stdin, capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )


def output(*command: str | Path) -> str:
    result = run(*command)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def _ptrace(request: int, thread: int) -> None:
    if ctypes.CDLL(None, use_errno=True).ptrace(request, thread, None, None) != 0:
        raise OSError(ctypes.get_errno(), "ptrace")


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

    @contextlib.contextmanager
    def stuck(self, thread_name: str) -> Iterator[None]:
        """Holds one thread still, as a hung disk would, while the others run."""
        tasks = Path(f"/proc/{self.process.pid}/task").iterdir()
        (thread,) = (int(t.name) for t in tasks if (t / "comm").read_text() == thread_name + "\n")
        _ptrace(_PTRACE_SEIZE, thread)
        _ptrace(_PTRACE_INTERRUPT, thread)
        os.waitpid(thread, _WAIT_FOR_THREADS)
        try:
            yield
        finally:
            _ptrace(_PTRACE_DETACH, thread)
