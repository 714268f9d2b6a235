"""A daemon that serves /metrics."""

import contextlib
import fcntl
import http.client
import signal
from collections.abc import Iterator

from harness import PATIENCE_SECONDS, Daemon, fetch, reserve_port


def probe(address: str, path: str, method: str = "GET") -> tuple[int, str]:
    with contextlib.closing(http.client.HTTPConnection(address, timeout=PATIENCE_SECONDS)) as link:
        link.request(method, "/" + path)
        response = link.getresponse()
        return response.status, response.read().decode()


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
