"""The ops of a driver, with a kcat process for each batch and each consumer."""

import itertools
import json
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from harness import PATIENCE_SECONDS, Message, RefusedError


class Run:
    """One kcat. Its streams are files, so that it never waits for the test."""

    def __init__(self, command: list[str], text: str) -> None:
        self._directory = tempfile.TemporaryDirectory()
        given, self._output, self._errors = (Path(self._directory.name, n) for n in "012")
        given.write_text(text)
        with given.open() as stdin, self._output.open("w") as out, self._errors.open("w") as err:
            self.process = subprocess.Popen(command, stdin=stdin, stdout=out, stderr=err)

    def lines(self, errors: bool = False) -> list[str]:
        """Those that it has finished."""
        with (self._errors if errors else self._output).open("rb") as file:
            return [line.decode() for line in file if line.endswith(b"\n")]

    def discard(self) -> None:
        self.process.kill()
        self.process.wait()
        print(*self.lines(errors=True)[-10:], sep="", end="")
        self._directory.cleanup()

    def finish(self) -> "Run":
        if self.process.wait(PATIENCE_SECONDS):
            raise RefusedError(Message(message="".join(self.lines(errors=True))))
        return self


class Kcat:
    in_step = True

    def __init__(self) -> None:
        self._command: list[str] = []
        self._runs: list[Run] = []
        self._producers: list[Run] = []
        self._consumer: Run | None = None
        self._taken = 0

    def _start(self, *arguments: str, text: str = "") -> Run:
        self._runs.append(Run([*self._command, *arguments], text))
        return self._runs[-1]

    def configure(self, settings: dict[str, Any]) -> None:
        self._group = settings.get("group.id")
        self._command = ["kcat", *(f"-X{name}={value}" for name, value in settings.items())]
        if "sasl.password" not in settings:
            self._command.append(
                "-E"
            )  # Or it exits whenever no broker is up, as it should for a bad login.

    def close(self) -> None:
        if self._consumer:
            self._consumer.process.terminate()
            self._consumer.process.wait(PATIENCE_SECONDS)
        self.kill()

    def kill(self) -> None:
        for run in self._runs:
            run.discard()
        self._runs, self._producers, self._consumer, self._taken = [], [], None, 0

    def produce(self, topic: str, records: list[dict[str, Any]]) -> None:
        def flags(record: dict[str, Any]) -> list[str]:
            headers = (n if v is None else f"{n}={v}" for n, v in record["headers"])
            has_null = record["value"] is None
            return [
                *(f"-p{record['partition']}", *(f"-H{header}" for header in headers)),
                *(["-K\t"] if record["key"] is not None else []),
                *(["-Z"] if has_null else []),
            ]

        def line(record: dict[str, Any]) -> str:
            key = "" if record["key"] is None else record["key"] + "\t"
            return f"{key}{record['value'] or ''}\n"

        for shared, alike in itertools.groupby(records, flags):
            if self._producers:
                self._producers[-1].finish()
            text = "".join(map(line, alike))
            self._producers.append(self._start("-P", "-vv", f"-t{topic}", *shared, text=text))

    def flush(self) -> Message:
        runs, self._producers = self._producers, []
        reports = "".join(line for run in runs for line in run.finish().lines(errors=True))
        return Message(offsets=list(map(int, re.findall(r"delivered.*offset (-?\d+)", reports))))

    def transact(self) -> None:
        self._start("-P", "-tunused", f"-m{PATIENCE_SECONDS}").finish()

    def subscribe(self, topic: str, partitions: int) -> None:
        source = [f"-G{self._group}", topic] if self._group else ["-C", f"-t{topic}"]
        self._consumer = self._start("-u", "-J", f"-m{PATIENCE_SECONDS}", *source)

    def poll(self) -> Message:
        assert self._consumer
        time.sleep(0.1)
        if self._consumer.process.poll() is not None:
            self._consumer.finish()
        fresh = self._consumer.lines()[self._taken :]
        self._taken += len(fresh)
        assigned: set[int] = set()
        revoked: list[int] = []
        for line in self._consumer.lines(errors=True):
            if " rebalanced" in line:
                partitions = [int(n) for n in re.findall(r" \[(\d+)\]", line)]
                if "revoke" in line:
                    assigned -= set(partitions)
                    revoked += partitions
                else:
                    assigned |= set(partitions)
        return Message(records=list(map(_record, fresh)), assigned=assigned, revoked=revoked)

    def commit(self) -> None:
        """It commits on a timer, and when it is closed."""

    def offset_at(self, topic: str, time: int) -> Message:
        (line,) = self._start("-Q", f"-m{PATIENCE_SECONDS}", f"-t{topic}:0:{time}").finish().lines()
        return Message(offset=int(line.split()[-1]))


def _record(line: str) -> list[Any]:
    each = json.loads(line)
    flat = each.get("headers", [])
    headers = list(zip(flat[::2], flat[1::2], strict=True))
    return [each["payload"], each["key"], headers, each["ts"], each["partition"], each["offset"]]
