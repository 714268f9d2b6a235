"""A stretch of network that can start to lose everything."""

import contextlib
import select
import socket
import threading


class Relay:
    """Passes TCP connections to its `address` on to another loopback address."""

    def __init__(self, target: str, port: int = 0) -> None:
        host, target_port = target.split(":")
        self.target = host, int(target_port)
        self.targets_reached: set[tuple[str, int]] = set()
        self._listener = socket.create_server(("127.0.0.1", port))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._lock = threading.Lock()
        self._peers: dict[socket.socket, socket.socket] = {}
        self._silenced: list[socket.socket] = []
        self._marker = b""
        self._muted: socket.socket | None = None
        self._open = self._running = True
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def __enter__(self) -> "Relay":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._running = False
        self._thread.join()
        for end in self._listener, *self._peers, *self._silenced:
            end.close()

    def cut(self, *, for_good: bool = False) -> None:
        """Its connections go silent, and with `for_good` so do later ones."""
        with self._lock:
            self._silenced += self._peers
            self._peers.clear()
            self._open = not for_good

    def lose_answers_after(self, marker: bytes) -> None:
        """The first connection to send `marker` goes on sending, but hears no more."""
        with self._lock:
            self._marker = marker

    def _run(self) -> None:
        while self._running:
            with self._lock:
                ends = [self._listener, *self._peers]
            for end in select.select(ends, [], [], 0.05)[0]:
                with self._lock:
                    if end is self._listener:
                        self._accept()
                    elif end in self._peers:
                        self._pass_on(end)

    def _accept(self) -> None:
        near = self._listener.accept()[0]
        if not self._open:
            self._silenced.append(near)
            return
        try:
            far = socket.create_connection(target := self.target)
        except OSError:
            near.close()
        else:
            self._peers |= {near: far, far: near}
            self.targets_reached.add(target)

    def _pass_on(self, end: socket.socket) -> None:
        with contextlib.suppress(OSError):
            if data := end.recv(1 << 16):
                if self._marker and self._marker in data:
                    self._marker, self._muted = b"", self._peers[end]
                if end is not self._muted:
                    self._peers[end].sendall(data)
                return
        other = self._peers.pop(end)
        del self._peers[other]
        other.close()
        end.close()
