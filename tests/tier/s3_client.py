"""The daemon's S3 client, by way of s3_driver.cc."""

import subprocess
from collections.abc import Mapping

from harness import BUILD, PATIENCE_SECONDS

Word = str | bytes | int


class S3Error(Exception):
    """Its text is the status's code, a colon, and its message."""


class S3Client:
    """Its process has no variables but the given ones, and so looks for nothing."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._process = subprocess.Popen(
            [BUILD / "bin/s3_driver"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables
        )

    def __enter__(self) -> "S3Client":
        return self

    def __exit__(self, *failure: object) -> None:
        try:
            if not failure[0]:
                self._process.communicate(timeout=PATIENCE_SECONDS)
                assert self._process.returncode == 0
        finally:
            self._process.kill()
            self._process.wait()

    def call(self, name: str, *words: Word) -> list[bytes]:
        assert self._process.stdin
        assert self._process.stdout
        encoded = (word if isinstance(word, bytes) else str(word).encode() for word in words)
        self._process.stdin.write(" ".join([name, *(w.hex() for w in encoded)]).encode() + b"\n")
        self._process.stdin.flush()
        code, *rest = self._process.stdout.readline().decode().removesuffix("\n").split(" ")
        message, *results = map(bytes.fromhex, rest)
        if code != "OK":
            raise S3Error(f"{code}: {message.decode()}")
        return results

    def text(self, name: str, *words: Word) -> str:
        return self.call(name, *words)[0].decode()

    def connect(self, endpoint: str, stall_seconds: int = PATIENCE_SECONDS) -> "S3Client":
        """It then makes all six attempts, however slow the machine, and hardly pauses."""
        self.call("connect_with", endpoint, stall_seconds, 1)
        return self

    def put(self, name: str, data: bytes) -> None:
        self.call("put", name, data)

    def get(self, name: str, offset: int = 0, size: int = 1 << 27) -> bytes:
        return self.call("get", name, offset, size)[0]

    def copy(self, source: str, target: str) -> None:
        self.call("copy", source, target)

    def delete(self, name: str) -> None:
        self.call("delete", name)

    def page(self, prefix: str, after: str = "") -> tuple[list[str], bool]:
        *names, end = self.call("list", prefix, after)
        return [name.decode() for name in names], end == b"more"

    def names(self, prefix: str) -> list[str]:
        """Without the stores' claims."""
        names, has_more = self.page(prefix)
        while has_more:
            more, has_more = self.page(prefix, names[-1])
            names += more
        return [name for name in names if not name.endswith("/claim")]
