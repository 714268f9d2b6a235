"""An HTTP/2 connection that sends the frames it is told to, and no others."""

import contextlib
import itertools
import socket
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import hpack
from google.protobuf.message import Message
from hyperframe import frame

from firmlog.v1 import firmlog_pb2 as pb
from harness import PATIENCE_SECONDS, Daemon
from victim import SERVICE

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
FRAME_BYTES = 16384
CANCEL = 8


def dial(daemon: Daemon) -> socket.socket:
    host, port = daemon.tcp.split(":")
    end = socket.create_connection((host, int(port)), PATIENCE_SECONDS)
    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return end


def read_to_the_end(end: socket.socket) -> bytes:
    data = b""
    with contextlib.suppress(ConnectionError):
        while more := end.recv(1 << 16):
            data += more
    return data


def prefix(length: int, compressed: bool = False) -> bytes:
    return bytes([compressed]) + length.to_bytes(4, "big")


def framed(message: Message) -> bytes:
    return prefix(message.ByteSize()) + message.SerializeToString()


def data(stream: int, payload: bytes, end: bool = True) -> bytes:
    return frame.DataFrame(stream, payload, flags=["END_STREAM"] * end).serialize()


def reset(stream: int) -> bytes:
    return frame.RstStreamFrame(stream, CANCEL).serialize()


def ping(number: int = 0) -> bytes:
    return frame.PingFrame(0, number.to_bytes(8, "big")).serialize()


class Answer:
    """What has come on one stream."""

    def __init__(self) -> None:
        self.headers: dict[str, str] = {}  # And the trailers.
        self.body = b""
        self.reset: int | None = None
        self.ended = False

    @property
    def status(self) -> int | None:
        return int(self.headers["grpc-status"]) if "grpc-status" in self.headers else None


class Peer:
    """It acknowledges settings and pings while it reads, but never reopens a window."""

    def __init__(self, daemon: Daemon, window: int = 65535) -> None:
        self.socket = dial(daemon)
        self.answers: defaultdict[int, Answer] = defaultdict(Answer)
        self.goodbyes: list[frame.GoAwayFrame] = []
        self.pongs = 0
        self.closed = False
        self.settings: dict[int, int] = {}
        self.streams = itertools.count(1, 2)
        self._granted: defaultdict[int, int] = defaultdict(int)
        self._encoder, self._decoder = hpack.Encoder(), hpack.Decoder()
        self._input = self.socket.makefile("rb")
        own = frame.SettingsFrame(settings={frame.SettingsFrame.INITIAL_WINDOW_SIZE: window})
        self.send(PREFACE + own.serialize() + frame.WindowUpdateFrame(0, 1 << 30).serialize())
        self.until(lambda: self.settings)

    def __enter__(self) -> "Peer":
        return self

    def __exit__(self, *_: object) -> None:
        self._input.close()
        self.socket.close()

    def send(self, frames: bytes) -> bool:
        """Returns false if the daemon has hung up."""
        try:
            self.socket.sendall(frames)
        except ConnectionError:
            return False
        return True

    def headers(self, method: str, changes: dict[str, str] | None = None) -> tuple[int, bytes]:
        """A new stream, and the frames that open it."""
        fields = {":method": "POST", ":scheme": "http", ":path": SERVICE + method}
        fields |= {":authority": "localhost", "content-type": "application/grpc", "te": "trailers"}
        block = self._encoder.encode(list((fields | (changes or {})).items()), huffman=False)
        stream = next(self.streams)
        frames: list[frame.Frame] = [frame.HeadersFrame(stream, block[:FRAME_BYTES])]
        for at in range(FRAME_BYTES, len(block), FRAME_BYTES):
            frames.append(frame.ContinuationFrame(stream, block[at : at + FRAME_BYTES]))  # noqa: PERF401
        frames[-1].flags.add("END_HEADERS")
        return stream, b"".join(each.serialize() for each in frames)

    def start(
        self, method: str, body: bytes, changes: dict[str, str] | None = None, end: bool = True
    ) -> int:
        stream, opening = self.headers(method, changes)
        self.send(opening + data(stream, body, end))
        return stream

    def finish(self, stream: int) -> Answer:
        self.until(lambda: self.answers[stream].ended)
        return self.answers[stream]

    def call(self, method: str, body: bytes, changes: dict[str, str] | None = None) -> Answer:
        return self.finish(self.start(method, body, changes))

    def works(self) -> bool:
        return self.call("GetInfo", framed(pb.GetInfoRequest())).status == 0

    def granted(self, stream: int) -> int:
        """How much DATA the daemon has allowed so far, on a stream or, for 0, on all."""
        first = self.settings.get(frame.SettingsFrame.INITIAL_WINDOW_SIZE, 65535)
        return (first if stream else 65535) + self._granted[stream]

    def catch_up(self) -> None:
        """Waits until the daemon has read all that was sent."""
        goal = self.pongs + 1
        self.send(ping())
        self.until(lambda: self.pongs >= goal)

    def is_sent_away(self) -> bool:
        self.catch_up()
        return self.closed or bool(self.goodbyes)

    def until(self, condition: Callable[[], object]) -> None:
        """Also returns when the daemon hangs up."""
        while not self.closed and not condition():
            try:
                self._note(self._read())
            except (ConnectionError, EOFError):
                self.closed = True

    def _exactly(self, count: int) -> memoryview:
        if len(taken := self._input.read(count)) < count:
            raise EOFError
        return memoryview(taken)

    def _read(self) -> frame.Frame:
        new, length = frame.Frame.parse_frame_header(self._exactly(9))
        new.parse_body(self._exactly(length))
        return new

    def _note(self, new: frame.Frame) -> None:
        answer = self.answers[new.stream_id]
        answer.ended |= "END_STREAM" in new.flags
        match new:
            case frame.HeadersFrame():
                fields: Any = self._decoder.decode(new.data)
                answer.headers.update(fields)
            case frame.DataFrame():
                answer.body += new.data
            case frame.RstStreamFrame():
                answer.reset, answer.ended = new.error_code, True
            case frame.WindowUpdateFrame():
                self._granted[new.stream_id] += new.window_increment
            case frame.GoAwayFrame():
                self.goodbyes.append(new)
            case frame.PingFrame() if "ACK" in new.flags:
                self.pongs += 1
            case frame.PingFrame():
                self.send(frame.PingFrame(0, new.opaque_data, flags=["ACK"]).serialize())
            case frame.SettingsFrame() if "ACK" not in new.flags:
                self.settings |= new.settings
                self.send(frame.SettingsFrame(flags=["ACK"]).serialize())
