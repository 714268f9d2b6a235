"""Drives a stock gRPC client, through the calls that its generated stubs make.

A driver takes one command on each line, and answers each with a line. It has one channel and
one stream at a time. Messages pass through files in its working directory, so it parses none.

    connect TARGET AUTHORITY          A PEM file to trust for "logs.example", or "none"
    call METHOD MILLIS COMPRESSION    A unary call, whose request is in the file "in"
    open METHOD MILLIS COMPRESSION    A stream. COMPRESSION is "none", "gzip" or "deflate"
    send, finish, cancel              Send the file "in", stop sending, or give up
    next                              Wait for the stream's next message, or its end

`call` and `next` answer "message", which is then in "out", or a status code. The text of a
failure is in "out", and its details in "details". The rest answer "done".
"""

import os
import select
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.message import Message

from firmlog.v1 import firmlog_pb2 as pb
from harness import PATIENCE_SECONDS, ROOT
from victim import SERVICE

LANGUAGES = ["cpp", "go", "java", "node", "python"]
Code = grpc.StatusCode


def _command(language: str) -> list[str | Path]:
    sources, target = ROOT / "tests/interop/drivers", ROOT / "client/java/target"
    if language == "java":
        classes = f"{target}/test-classes:{(target / 'classpath').read_text()}"
        return ["java", "-XX:TieredStopAtLevel=1", "-cp", classes, "dev.firmlog.stock.Driver"]
    commands: dict[str, list[str | Path]] = {
        "cpp": [ROOT / "build/bin/stock_driver"],
        "go": [ROOT / "build/bin/stock_go"],
        "node": ["node", sources / "driver.js"],
        "python": [ROOT / "build/venv/bin/python", sources / "driver.py"],
    }
    return commands[language]


class StatusError(Exception):
    """A call ended with another code than OK."""

    def __init__(self, code: int, text: str, details: bytes) -> None:
        self.code = next(each for each in Code if each.value[0] == code)
        self.text = text
        self.details = pb.StatusDetails.FromString(details)
        super().__init__(self.code, text)

    @property
    def error(self) -> pb.Error:
        (detail,) = self.details.details
        return pb.Error.FromString(detail.value)


class Stock:
    """A method is a name of LogService, with its messages, or a whole path, with bytes."""

    def __init__(self, language: str, directory: Path) -> None:
        self.language = language
        self.in_step = True  # False if it still owes an answer.
        self._directory = directory
        self._streamed = ""
        self._process = subprocess.Popen(
            _command(language),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=directory,
            env={name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
            | {"NODE_PATH": str(ROOT / "client/typescript/node_modules")},
        )

    def quit(self) -> None:
        with self._process:
            self._process.kill()

    def connect(self, target: str, authority: Path | None = None) -> None:
        self._ask("connect", target, authority or "none")

    def call(self, method: str, request: Message | bytes, **options: Any) -> Any:
        self._put(request)
        return self._take(method, self._start("call", method, **options))

    def open(self, method: str, request: Message | bytes | None = None, **options: Any) -> None:
        """With a `request`, that is all that it sends."""
        self._streamed = method
        self._start("open", method, **options)
        if request is not None:
            self.send(request)
            self.finish()

    def send(self, request: Message | bytes) -> None:
        self._put(request)
        self._ask("send")

    def finish(self) -> None:
        self._ask("finish")

    def cancel(self) -> None:
        self._ask("cancel")

    def next(self) -> Any:
        """None at a good end."""
        return self._take(self._streamed, self._ask("next"))

    def rest(self) -> Iterator[Any]:
        return iter(self.next, None)

    def _start(
        self, command: str, method: str, seconds: float = PATIENCE_SECONDS, coding: str = "none"
    ) -> str:
        path = method if "/" in method else SERVICE + method
        return self._ask(command, path, int(seconds * 1000), coding)

    def _put(self, request: Message | bytes) -> None:
        data = request if isinstance(request, bytes) else request.SerializeToString()
        (self._directory / "in").write_bytes(data)

    def _take(self, method: str, answer: str) -> Any:
        if answer == "0":
            return None
        data = (self._directory / "out").read_bytes()
        if answer == "message":
            return data if "/" in method else getattr(pb, method + "Response").FromString(data)
        raise StatusError(int(answer), data.decode(), (self._directory / "details").read_bytes())

    def _ask(self, *words: object) -> str:
        assert self._process.stdout
        self.in_step = False
        print(*words, file=self._process.stdin, flush=True)
        assert select.select([self._process.stdout], [], [], PATIENCE_SECONDS)[0], "no answer"
        answer: str = self._process.stdout.readline().strip()
        assert answer, f"the {self.language} driver has exited"
        self.in_step = True
        return answer
