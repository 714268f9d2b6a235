"""An HTTP proxy before the bucket, which answers wrongly or late when told to."""

import contextlib
import http.client
import ssl
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from harness import PATIENCE_SECONDS


@dataclass
class Answer:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)  # By names in lower case.
    cut_at: int | None = None  # The connection ends after so much of the body.
    has_length: bool = True


HANG_UP = Answer(0)


def error(status: int, code: str, message: str = "Something is wrong.", more: str = "") -> Answer:
    fields = f"<Code>{code}</Code><Message>{message}</Message>{more}"
    return Answer(status, f'<?xml version="1.0"?>\n<Error>{fields}</Error>'.encode())


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]
    body: bytes
    port: int  # The client's.
    server: str

    @property
    def is_for_a_claim(self) -> bool:
        """A store makes these all the time, so they are neither counted nor stalled."""
        return self.path.endswith("/claim")

    def forward(self) -> Answer:
        """Its Host header stays, since that is signed."""
        link = http.client.HTTPConnection(self.server, timeout=PATIENCE_SECONDS)
        with contextlib.closing(link):
            headers = {name: value for name, value in self.headers.items() if name != "expect"}
            link.request(self.method, self.path, self.body, headers)
            response = link.getresponse()
            framing = "content-length", "transfer-encoding", "connection"
            kept = {n.lower(): v for n, v in response.getheaders() if n.lower() not in framing}
            return Answer(response.status, response.read(), kept)


Rule = Callable[[Request], Answer]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Proxy"

    def serve(self) -> None:
        size = int(self.headers.get("content-length", 0))
        headers = {name.lower(): value for name, value in self.headers.items()}
        body, port = self.rfile.read(size), self.client_address[1]
        request = Request(self.command, self.path, headers, body, port, self.server.target)
        answer = self.server.answer(request) if len(body) == size else HANG_UP
        self.close_connection = (
            answer is HANG_UP or answer.cut_at is not None or not answer.has_length
        )
        if answer is HANG_UP:
            return
        self.send_response_only(answer.status)
        for name, value in answer.headers.items():
            self.send_header(name, value)
        if answer.has_length:
            self.send_header("content-length", str(len(answer.body)))
        self.end_headers()
        self.wfile.write(answer.body[: answer.cut_at])

    do_GET = do_PUT = do_DELETE = serve  # noqa: N815


class Proxy(ThreadingHTTPServer):
    """`rule` answers each request, on the thread of its connection."""

    request_queue_size = 512

    def __init__(self, target: str, certificate: tuple[Path, Path] | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target = target
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.rule: Rule = Request.forward
        self.requests: list[Request] = []
        self._next: list[Answer | Rule] = []
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
            self.endpoint = f"https://localhost:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def server_bind(self) -> None:
        """The usual one looks up the machine's name."""
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def handle_error(self, request: Any, client_address: Any) -> None:
        with contextlib.suppress(OSError):  # Clients give up, and are killed.
            raise

    def answer(self, request: Request) -> Answer:
        if request.is_for_a_claim:
            return self.rule(request)
        self.requests.append(request)
        rule = self._next.pop(0) if self._next else self.rule
        return rule if isinstance(rule, Answer) else rule(request)

    def answer_next(self, *answers: Answer | Rule) -> None:
        """These come before `rule`, once each. It also forgets the `requests`."""
        self.requests, self._next = [], list(answers)

    @contextlib.contextmanager
    def ruled(self, rule: Answer | Rule) -> Iterator[None]:
        usual, self.rule = self.rule, (lambda _: rule) if isinstance(rule, Answer) else rule
        try:
            yield
        finally:
            self.rule = usual

    @contextlib.contextmanager
    def stalled(
        self, matches: Callable[[Request], bool] = lambda _: True, *, done: bool = False
    ) -> Iterator[list[Request]]:
        """Gives the requests that it holds, which never get an answer.

        With `done`, the bucket has carried them out.
        """
        held: list[Request] = []
        over = threading.Event()

        def hold(request: Request) -> Answer:
            if request.is_for_a_claim or not matches(request):
                return request.forward()
            if done:
                request.forward()
            held.append(request)
            over.wait()
            return HANG_UP

        with contextlib.ExitStack() as stack:
            stack.callback(over.set)
            stack.enter_context(self.ruled(hold))
            yield held
