"""Runs the daemon and the drivers, for the scenarios and the clients' benchmark."""

import base64
import contextlib
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FIRMLOG_BUILD", ROOT / "build")).resolve()
LIBRARY = BUILD / "lib/libfirmlog.so"
DRIVERS = Path(os.environ.get("FIRMLOG_DRIVER_DIR", ROOT / "build/conformance")).resolve()
LANGUAGES = os.environ.get("FIRMLOG_DRIVERS", "").split() or sorted(
    path.stem for path in (ROOT / "tests/conformance/drivers").glob("*.sh")
)
TRANSPORTS = ["grpc", "ring"]
PATIENCE_SECONDS = 60

_BYTES_FIELDS = {"body", "key", "value"}
_ZEROS: dict[str, Any] = {
    **dict.fromkeys(_BYTES_FIELDS, b""),
    **dict.fromkeys(["records", "headers", "logs", "cursors", "queues", "calls"], ()),
    **dict.fromkeys(["held_by", "message", "leader", "problem", "worker", "dead_letter_log"], ""),
    "record": None,
}


def eventually(condition: Callable[[], object], pause: float = 0.002) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        start = time.monotonic()
        if condition():
            return
        if start > deadline:
            raise TimeoutError("the condition never held")
        # One that starts a program would otherwise keep a core busy.
        time.sleep(pause + min(2 * (time.monotonic() - start), 0.05))


def run(*command: str | Path, stdin: str = "") -> "subprocess.CompletedProcess[str]":
    return subprocess.run(
        command, input=stdin, capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )


def output(*command: str | Path) -> str:
    result = run(*command)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@contextlib.contextmanager
def background(*command: str | Path) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def paused(process: "subprocess.Popen[Any]") -> Iterator[None]:
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def fetch(url: str) -> str:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, timeout=PATIENCE_SECONDS) as response:
        return str(response.read().decode())


def certify(directory: Path, name: str, issuer: str = "", days: int = 30) -> tuple[Path, Path]:
    """Makes NAME.crt and NAME.key. With no issuer, it is its own authority."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    command += f" -subj /CN={name} -addext subjectAltName=DNS:{name}"
    command += f" -days {days} -out {name}.crt -keyout {name}.key"
    if issuer:
        command += f" -CA {issuer}.crt -CAkey {issuer}.key -addext basicConstraints=CA:FALSE"
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return directory / f"{name}.crt", directory / f"{name}.key"


def reserve_port() -> socket.socket:
    """Holds a loopback port that refuses connections, and that a daemon can take."""
    holder = socket.socket()
    holder.bind(("127.0.0.1", 0))
    # Sockets that both set this share a port while only one listens.
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    return holder


@contextlib.contextmanager
def reserved_address() -> Iterator[str]:
    with reserve_port() as holder:
        yield f"127.0.0.1:{holder.getsockname()[1]}"


class Daemon:
    """A firmlogd with a store, a port and a socket of its own."""

    def __init__(self, *flags: str, parent: str | None = None, start: bool = True) -> None:
        # Not pytest's directory, whose paths are too long for a socket.
        self.directory = Path(tempfile.mkdtemp(prefix="firmlog-", dir=parent))
        self.socket = self.directory / "socket"
        self._port = reserve_port()
        self.tcp = f"127.0.0.1:{self._port.getsockname()[1]}"
        self._flags = flags or ("--medium=emulated", "--journal-size=16MiB")
        if start:
            self.start()

    def __enter__(self) -> "Daemon":
        return self

    def __exit__(self, *_: object) -> None:
        if hasattr(self, "_process"):
            self.kill()
        self._port.close()
        shutil.rmtree(self.directory)

    @property
    def pid(self) -> int:
        return self._process.pid

    def address(self, transport: str) -> str:
        return self.tcp if transport == "grpc" else f"{transport}:{self.socket}"

    def command(self) -> list[str]:
        places = f"--data={self.directory}/data", f"--listen={self.tcp}", f"--socket={self.socket}"
        return [str(BUILD / "bin/firmlogd"), *places, *self._flags]

    def output(self) -> str:
        """What it has logged since its last start."""
        return (self.directory / "output").read_text()

    def launch(self) -> None:
        with (self.directory / "output").open("w") as file:
            self._process = subprocess.Popen(self.command(), stdout=file, stderr=file)

    def try_start(self) -> bool:
        """Waits until it is ready or has exited."""
        self.launch()
        eventually(lambda: " ready\n" in self.output() or self._process.poll() is not None)
        return self._process.poll() is None

    def start(self) -> None:
        if not self.try_start():
            raise RuntimeError(f"firmlogd did not start: {self.output()}")

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def stop(self) -> None:
        self._process.terminate()
        assert self._process.wait(PATIENCE_SECONDS) == 0

    def revive(self) -> None:
        if self._process.poll() is not None:
            self.start()

    def restart(self) -> None:
        self.kill()
        self.start()

    def paused(self) -> contextlib.AbstractContextManager[None]:
        return paused(self._process)

    @contextlib.contextmanager
    def elsewhere(self) -> Iterator[None]:
        """Runs the stopped daemon for a while where only cli() finds it."""
        usual = self.tcp, self.socket
        with reserved_address() as self.tcp:
            self.socket = self.directory / "elsewhere"
            self.start()
            try:
                yield
            finally:
                self.kill()
                self.tcp, self.socket = usual

    def cli_command(self, transport: str, *arguments: str) -> list[str]:
        return [str(BUILD / "bin/firmlog"), "--server", self.address(transport), *arguments]

    def cli(self, *arguments: str, stdin: bytes = b"") -> bytes:
        command = self.cli_command("grpc", *arguments)
        return subprocess.check_output(command, input=stdin, timeout=PATIENCE_SECONDS)

    def run(self, transport: str, *arguments: str) -> "subprocess.CompletedProcess[str]":
        return run(*self.cli_command(transport, *arguments))


class Message(dict[str, Any]):
    """An answer. Its fields are attributes, and a missing one is its zero."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self.get(name, Message() if name == "settings" else _ZEROS.get(name, 0))


def _decode(fields: dict[str, Any]) -> Message:
    for name in _BYTES_FIELDS & fields.keys():
        fields[name] = base64.b64decode(fields[name], validate=True)
    return Message(fields)


class RefusedError(Exception):
    """The client reported a typed failure."""

    def __init__(self, error: Message) -> None:
        super().__init__(dict(error))
        self.error = error


class Driver:
    """One language's driver. Each op of the protocol is a method."""

    def __init__(self, language: str, *command: str | Path) -> None:
        self.language = language
        self.in_step = True  # False if it still owes an answer.
        self._process = subprocess.Popen(
            command or [DRIVERS / language],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"FIRMLOG_LIBRARY": str(LIBRARY)},
        )

    def __getattr__(self, op: str) -> Callable[..., Message]:
        if op.startswith("_"):
            raise AttributeError(op)

        def call(**fields: Any) -> Message:
            self.send(op, **fields)
            return self.receive()

        return call

    def send(self, op: str, **fields: Any) -> None:
        assert self._process.stdin
        line = json.dumps({"op": op, **fields}, default=lambda b: base64.b64encode(b).decode())
        self.in_step = False
        self._process.stdin.write(line.encode() + b"\n")
        self._process.stdin.flush()

    def has_answer(self, seconds: float) -> bool:
        assert self._process.stdout
        return bool(select.select([self._process.stdout], [], [], seconds)[0])

    def receive(self) -> Message:
        assert self._process.stdout
        if not self.has_answer(PATIENCE_SECONDS):
            raise TimeoutError(f"the {self.language} driver does not answer")
        line = self._process.stdout.readline()
        if not line:
            raise RuntimeError(f"the {self.language} driver has exited")
        answer = json.loads(line, object_hook=_decode)
        self.in_step = True
        if "error" in answer:
            raise RefusedError(answer.error)
        result: Message = answer["ok"]
        return result

    def paused(self) -> contextlib.AbstractContextManager[None]:
        return paused(self._process)

    def quit(self) -> None:
        """Ends its input, or kills it if that would not do."""
        try:
            if self.in_step:
                self._process.communicate(timeout=PATIENCE_SECONDS)
                assert self._process.returncode == 0, f"the {self.language} driver failed"
        finally:
            self.kill()

    def kill(self) -> None:
        self.in_step = False
        self._process.kill()
        self._process.wait()
