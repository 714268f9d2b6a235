"""Daemons that tier their files, and logs whose records follow from their LSNs."""

import contextlib
import functools
import random
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import grpc
import pytest

from brokers import Broker, native
from firmlog.v1 import firmlog_pb2 as pb
from group import refusal_of, running_group
from harness import PATIENCE_SECONDS, eventually
from victim import MIB, Rpc, error_of

SECOND = 1_000_000_000
KEYS = 7
# Enough that no two records in a compressed chunk are alike.
_NOISE = random.Random(1).randbytes(4 * MIB)
# What these tests wait for takes seconds.
until = functools.partial(eventually, pause=0.1)


class Store(Broker):
    """It seals each second, and keeps nothing longer than it must."""

    def __init__(self, prefix: str, endpoint: str, *flags: str, start: bool = True) -> None:
        hasty = "--seal-after=1s", "--tier-keep-local=0s", "--tier-delete-after=0s"
        tier = f"--tier={prefix}", f"--tier-endpoint={endpoint}"
        super().__init__(*tier, *hasty, *flags, start=start)

    def change(self, *flags: str) -> None:
        """For the next start."""
        self._flags += flags

    def move_to(self, data: Path) -> None:
        self.data = data
        self.change(f"--data={data}")

    def files(self, *suffixes: str) -> list[Path]:
        return [path for path in (self.data / "archive").iterdir() if path.suffix in suffixes]

    def metric(self, name: str) -> float:
        text = Rpc(self).GetMetrics().text
        return float(text.partition(f"\nfirmlog_{name} ")[2].partition("\n")[0])

    def await_cold(self, files: int) -> None:
        """Until it has so many, and they are only in the bucket."""
        until(lambda: len(self.files(".tier")) == files and not self.files(".log", ".zst"))

    def await_failing(self, failing: bool = True) -> None:
        until(lambda: self.metric("tier_failing") == failing)

    def home(self) -> str:
        """The prefix of its objects, once it has one."""
        until(lambda: "sealed files go to " in self.output())
        return self.output().split("sealed files go to ")[-1].split()[0]

    def kcat(self, log: str, offset: str = "beginning") -> list[str]:
        """The command that prints the log's bodies from there, and ends."""
        return ["kcat", "-C", "-q", "-e", "-m60", f"-b{self.kafka}", f"-t{log}", f"-o{offset}"]


@contextlib.contextmanager
def unstarted_group(prefix: str, endpoint: str, *flags: str) -> Iterator[list[Store]]:
    """Three members. The first founds the group."""
    members: list[Store] = []

    def make(*own: str) -> Store:
        members.append(Store(prefix, endpoint, *own, start=False))
        return members[-1]

    with running_group(*flags, make=make):
        yield members


def await_in_sync(leader: Store, members: int) -> None:
    until(lambda: refusal_of(leader) is None)
    until(lambda: sum(each.in_sync for each in Rpc(leader).GetGroup().members) == members)


class History:
    """A log with keys. Change `store` to go on at another daemon."""

    def __init__(self, store: Store, log: str = "history", size: int = 1000) -> None:
        self.store, self.log, self._size = store, log, size
        self.first, self.end = 1, 1
        self.times: dict[int, int] = {}  # By each batch's first LSN.
        self.call("CreateLog", settings={"index_keys": True})

    def call(self, method: str, **fields: Any) -> Any:
        return getattr(Rpc(self.store), method)(log=self.log, **fields)

    def body(self, lsn: int) -> bytes:
        """Of 1,000 bytes, a line that compresses. Of any other size, noise."""
        place = lsn * self._size % (len(_NOISE) - self._size)
        noise = _NOISE[place : place + self._size]
        text = noise[:100].hex().encode() * 5 if self._size == 1000 else noise
        return f"{self.log} {lsn} ".encode() + text

    def key(self, lsn: int) -> bytes:
        return b"key-%d" % (lsn % KEYS)

    def lines(self, first: int = 0) -> bytes:
        return b"".join(self.body(lsn) + b"\n" for lsn in range(first or self.first, self.end))

    def append(self, count: int = 600) -> None:
        lsns = range(self.end, self.end + count)
        records = [{"key": self.key(lsn), "body": self.body(lsn)} for lsn in lsns]
        stored = self.call("Append", records=records, expected_next_lsn=self.end)
        self.times[self.end] = stored.time_unix_nanos
        self.end += count

    def append_files(self, files: int, count: int = 600) -> "History":
        """Each batch is of another second, and so in a file of its own."""
        for _ in range(files):
            next_second = (max(self.times.values(), default=0) // SECOND + 1) * SECOND
            time.sleep(max(0, next_second - time.time_ns()) / SECOND + 0.01)
            self.append(count)
        return self

    def trim(self, before: int = 0) -> None:
        """By default, all of it."""
        self.first = before or self.end
        assert self.call("Trim", before_lsn=self.first).first_lsn == self.first

    def describe(self) -> dict[str, Any]:
        (fields,) = native(self.store, "describe", self.log)
        return dict(fields)

    def check(self, lsns: Sequence[int] | None = None, **request: Any) -> None:
        """Requires that the read gives just these, or else the whole log."""
        expected = range(self.first, self.end) if lsns is None else lsns
        records = Rpc(self.store).read(log=self.log, **request)
        for lsn, record in zip(expected, records, strict=True):
            assert (record.lsn, record.key) == (lsn, self.key(lsn))
            assert record.body == self.body(lsn)

    def failure(self, **request: Any) -> pb.Error:
        """Of a read that must fail, after none but right records."""
        with pytest.raises(grpc.RpcError) as failed:
            self.check(**request)
        return error_of(failed.value)


def printed(command: list[str]) -> bytes:
    return subprocess.check_output(command, timeout=PATIENCE_SECONDS)


def objects_among(names: list[str]) -> list[str]:
    """Without the markers of deletions."""
    return [name for name in names if "~" not in name]
