"""Stands between a client and its daemon over TCP, to count and to lose answers."""

import contextlib
import re
import socket
import threading
from collections.abc import Iterator


class Wiretap:
    """Passes connections to its `address` on to another loopback address."""

    def __init__(self, target: str, *edits: tuple[bytes, bytes]) -> None:
        """Each edit is a pattern, and what takes its place in either direction."""
        self._edits = edits
        host, port = target.split(":")
        self._target = host, int(port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.sent = bytearray()  # By clients.
        self._ends: list[socket.socket] = []
        self._deaf_after: bytes | None = None
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> "Wiretap":
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self._hang_up()

    @contextlib.contextmanager
    def losing_answers(self, once_sent: bytes = b"") -> Iterator[None]:
        """Nothing reaches clients meanwhile, and their connections then break."""
        self._deaf_after = once_sent
        try:
            yield
        finally:
            self._hang_up()
            self._deaf_after = None

    def _hang_up(self) -> None:
        while self._ends:
            with contextlib.suppress(OSError):
                self._ends.pop().shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=[near], daemon=True).start()

    def _serve(self, near: socket.socket) -> None:
        with near, contextlib.suppress(OSError), socket.create_connection(self._target) as far:
            self._ends += near, far
            answers = threading.Thread(target=self._pump, args=[far, near, False], daemon=True)
            answers.start()
            self._pump(near, far, True)
            answers.join()

    def _pump(self, source: socket.socket, sink: socket.socket, from_client: bool) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                for pattern, replacement in self._edits:
                    data = re.sub(pattern, replacement, data)
                if from_client:
                    self.sent += data
                marker = self._deaf_after
                if from_client or marker is None or marker not in self.sent:
                    sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
