"""A daemon that is expected to suffer, and a caller that never retries."""

import errno
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import grpc
import pytest

from firmlog.v1 import firmlog_pb2 as pb
from harness import BUILD, PATIENCE_SECONDS, Daemon, eventually, output

KIB = 1 << 10
MIB = 1 << 20
SERVICE = "/firmlog.v1.LogService/"
# Each channel is a connection of its own, and goes nowhere but to the daemon.
CHANNEL_OPTIONS = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]


class Victim(Daemon):
    """It starts only when told to, behind the command in `wrapper`."""

    def __init__(self, medium: str = "emulated", *flags: str, parent: str | None = None) -> None:
        self.wrapper: Sequence[str] = ()
        usual = f"--medium={medium}", "--journal-size=16MiB", "--metrics=off", "--spin=0s"
        super().__init__(*usual, *flags, parent=parent, start=False)
        self.data = self.directory / "data"
        (self.directory / "output").touch()

    def command(self) -> list[str]:
        program, *flags = super().command()
        last_of_each = {flag.split("=")[0]: flag for flag in flags}
        return [*self.wrapper, program, *last_of_each.values()]

    def __enter__(self) -> "Victim":
        return self

    def __exit__(self, *failure: object) -> None:
        if failure[0]:
            print(self.output()[-4000:])
        super().__exit__()

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def await_exit(self) -> int:
        return self._process.wait(PATIENCE_SECONDS)

    def terminate(self) -> int:
        self._process.terminate()
        return self.await_exit()

    def ask(self, transport: str, *arguments: str) -> None:
        """Runs a command of `firmlog` that must succeed."""
        output(*self.cli_command(transport, *arguments))

    def tool(self, command: str, *arguments: str) -> "subprocess.CompletedProcess[bytes]":
        """Runs a command of `firmlog` on the stopped store."""
        line = [str(BUILD / "bin/firmlog"), command, f"--data={self.data}", *arguments]
        return subprocess.run(line, capture_output=True, timeout=PATIENCE_SECONDS)

    def memory(self, *fields: str) -> int:
        """The sum of these lines of /proc/PID/status, in bytes."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return KIB * sum(int(re.findall(rf"{field}:\s+(\d+)", status)[0]) for field in fields)

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def cpu_seconds(self) -> float:
        return time.clock_gettime(~self.pid << 3 | 2)  # As clock_getcpuclockid(3) makes it.


def error_of(failure: grpc.RpcError) -> pb.Error:
    """The typed error, or one with no reason if the daemon sent none."""
    trailers: Any = failure.trailing_metadata() or ()
    for name, value in trailers:
        if name == "grpc-status-details-bin":
            return pb.Error.FromString(pb.StatusDetails.FromString(value).details[0].value)
    return pb.Error(message=f"{failure.code()}: {failure.details()}")


def bind(make: Callable[..., Any], method: str) -> Any:
    """Gives a method of the service its types. `make` is such as `channel.unary_unary`."""
    request, response = getattr(pb, method + "Request"), getattr(pb, method + "Response")
    return make(SERVICE + method, request.SerializeToString, response.FromString)


class Rpc:
    """One connection. Each unary method of the service is a method, with its request's fields."""

    def __init__(self, daemon: Daemon) -> None:
        self.channel = grpc.insecure_channel(daemon.tcp, CHANNEL_OPTIONS)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        request, call = getattr(pb, method + "Request"), bind(self.channel.unary_unary, method)
        return lambda **fields: call(request(**fields), timeout=PATIENCE_SECONDS)

    def read(self, **fields: Any) -> Iterator[pb.Record]:
        call = bind(self.channel.unary_stream, "Read")
        for response in call(pb.ReadRequest(**fields), timeout=PATIENCE_SECONDS):
            yield from response.records


class Ledger:
    """A log whose records follow from their LSNs, and how many of them were acknowledged."""

    def __init__(self, daemon: Daemon, log: str = "ledger", size: int = 10_000) -> None:
        self._daemon, self._log, self._size = daemon, log, size
        self.acknowledged = 0
        Rpc(daemon).CreateLog(log=log)

    def body(self, lsn: int) -> bytes:
        return (b"%09d " % lsn) * (self._size // 10)

    def append(self, rpc: Rpc, count: int = 1) -> None:
        first = self.acknowledged + 1
        records = [{"body": self.body(lsn)} for lsn in range(first, first + count)]
        assert rpc.Append(log=self._log, records=records).first_lsn == first
        self.acknowledged += count

    def try_append(self, rpc: Rpc, count: int = 1) -> pb.Error | None:
        try:
            self.append(rpc, count)
        except grpc.RpcError as failure:
            return error_of(failure)
        return None

    def await_refusal(self, rpc: Rpc, reason: int) -> pb.Error:
        """Appends until that is refused, which must be before two journals' worth."""
        for _ in range(32 * MIB // (20 * self._size)):
            if error := self.try_append(rpc, 20):
                assert (error.reason, error.outcome) == (reason, pb.OUTCOME_NOT_WRITTEN), error
                return error
        pytest.fail("no append was refused")

    def await_room(self, rpc: Rpc) -> None:
        eventually(lambda: self.try_append(rpc) is None)

    def check(self, uncertain: int = 0) -> None:
        """Requires every acknowledged record, and at most `uncertain` more."""
        count = 0
        for count, record in enumerate(Rpc(self._daemon).read(log=self._log), 1):
            assert (record.lsn, record.body) == (count, self.body(count))
        assert self.acknowledged <= count <= self.acknowledged + uncertain
        self.acknowledged = count


def fill(volume: Path) -> Path:
    """Takes every free block, and returns the file that has them."""
    filler = volume / "filler"
    with filler.open("ab", buffering=0) as file:
        try:
            while True:
                file.write(bytes(MIB))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
    return filler
