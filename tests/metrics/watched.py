"""A daemon that serves /metrics."""

import contextlib
import fcntl
import http.client
import signal
import subprocess
import urllib.request
from collections.abc import Iterator

from harness import BUILD, PATIENCE_SECONDS, Daemon, reserve_port


def fetch(url: str) -> str:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, timeout=PATIENCE_SECONDS) as response:
        return str(response.read().decode())


def probe(address: str, path: str, method: str = "GET") -> tuple[int, str]:
    with contextlib.closing(http.client.HTTPConnection(address, timeout=PATIENCE_SECONDS)) as link:
        link.request(method, "/" + path)
        response = link.getresponse()
        return response.status, response.read().decode()


@contextlib.contextmanager
def background(*command: str) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


class Watched(Daemon):
    def __init__(self, medium: str = "emulated", *flags: str) -> None:
        self._metrics_port = reserve_port()
        self.metrics = f"127.0.0.1:{self._metrics_port.getsockname()[1]}"
        usual = f"--medium={medium}", "--journal-size=16MiB", f"--metrics={self.metrics}"
        super().__init__(*usual, *flags)

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        self._metrics_port.close()

    @contextlib.contextmanager
    def leased(self, path: str) -> Iterator[None]:
        with (self.directory / path).open() as file:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # Which is ignored.
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            yield

    def text(self) -> str:
        return fetch(f"http://{self.metrics}/metrics")

    def scrape(self) -> dict[str, float]:
        lines = (line.rsplit(" ", 1) for line in self.text().splitlines() if line[0] != "#")
        return {series: float(value) for series, value in lines}

    def cli_command(self, transport: str, *arguments: str) -> list[str]:
        return [str(BUILD / "bin/firmlog"), "--server", self.address(transport), *arguments]

    def run(self, transport: str, *arguments: str) -> "subprocess.CompletedProcess[str]":
        command = self.cli_command(transport, *arguments)
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)

    def running(
        self, transport: str, *arguments: str
    ) -> "contextlib.AbstractContextManager[subprocess.Popen[str]]":
        return background(*self.cli_command(transport, *arguments))
