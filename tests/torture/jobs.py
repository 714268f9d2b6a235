"""For each stated limit, a job of any size for a running daemon.

A job leaves what it holds open in its ExitStack. A refusal is a grpc.RpcError or a RefusalError.
"""

import asyncio
import contextlib
import itertools
import socket
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import grpc
from google.protobuf.message import Message

from firmlog.v1 import firmlog_pb2 as pb
from harness import PATIENCE_SECONDS
from threads import stuck
from victim import CHANNEL_OPTIONS, MIB, Rpc, Victim, bind, error_of


class RefusalError(Exception):
    def __init__(self, error: pb.Error) -> None:
        super().__init__(str(error))
        self.error = error


def chunks(numbers: range, size: int) -> Iterator[range]:
    return (numbers[at : at + size] for at in range(0, len(numbers), size))


def filler(tag: bytes, size: int) -> bytes:
    """A field of zeros that takes that many bytes, five of them for its length."""
    room = size - len(tag) - 5
    length = bytes((room >> shift & 0x7F) | 0x80 for shift in range(0, 28, 7)) + b"\0"
    return tag + length + bytes(room)


def padded(message: Message, size: int) -> Any:
    """Grows it to that size with fields that no version knows."""
    message.MergeFromString(filler(b"\xc2\x3e", size - message.ByteSize()))  # Field 1000.
    assert message.ByteSize() == size
    return message


def append_of_size(size: int) -> bytes:
    """An append refuses unknown fields. Of two names for the log, the second counts."""
    request = pb.AppendRequest(log="a", records=[pb.Record()]).SerializeToString()
    return filler(b"\x0a", size - len(request)) + request


class Jobs:
    """Those that take a size do it in one request. Those that take a range add to a count."""

    def __init__(self, daemon: Victim, stack: contextlib.ExitStack) -> None:
        self._daemon, self._stack, self._rpc = daemon, stack, Rpc(daemon)
        self._rpc.CreateLog(log="a", settings={"index_keys": True})

    def _store(self, *records: dict[str, Any]) -> None:
        first = self._rpc.Append(log="a", records=records).first_lsn
        for sent, stored in zip(records, self._rpc.read(log="a", from_lsn=first), strict=True):
            assert stored == pb.Record(
                lsn=stored.lsn, time_unix_nanos=stored.time_unix_nanos, **sent
            )

    def _session(self, requests: Iterable[pb.AppendSessionRequest]) -> int:
        call = bind(self._rpc.channel.stream_stream, "AppendSession")
        count = 0
        for response in call(iter(requests)):
            for result in response.results:
                if result.HasField("error"):
                    raise RefusalError(result.error)
                count += 1
        return count

    def _call_all(self, method: str, requests: Iterable[dict[str, Any]]) -> None:
        call, kind = bind(self._rpc.channel.unary_unary, method), getattr(pb, method + "Request")
        rest = iter(requests)
        while some := list(itertools.islice(rest, 200)):
            for future in [call.future(kind(**fields), PATIENCE_SECONDS) for fields in some]:
                future.result()

    def record_bytes(self, size: int) -> None:
        header = {"name": "h", "value": b"v"}
        self._store({"key": b"k", "headers": [header], "body": bytes(size - 11)})

    def batch_bytes(self, size: int) -> None:
        self._store(*({"body": bytes(len(part))} for part in chunks(range(size), MIB // 16)))

    def batch_records(self, size: int) -> None:
        self._store(*({"key": b"%d" % number} for number in range(size)))

    def key_bytes(self, size: int) -> None:
        self._store({"key": b"k" * size})
        assert self._rpc.GetLatest(log="a", key=b"k" * size).record.key == b"k" * size

    def headers(self, size: int) -> None:
        self._store({"headers": [{"name": f"h{number}"} for number in range(size)]})

    def header_name_bytes(self, size: int) -> None:
        self._store({"headers": [{"name": "h" * size}]})

    def header_value_bytes(self, size: int) -> None:
        self._store({"headers": [{"name": "h", "value": bytes(size)}]})

    def log_name_bytes(self, size: int) -> None:
        assert self._rpc.CreateLog(log="n" * size).log.name == "n" * size
        self._rpc.DeleteLog(log="n" * size)

    def cursor_name_bytes(self, size: int) -> None:
        assert self._rpc.SetCursor(log="a", cursor="n" * size).cursor.name == "n" * size

    def producer_name_bytes(self, size: int) -> None:
        self._rpc.Append(log="a", records=[{}], producer="n" * size, sequence=1)
        assert self._rpc.GetProducer(log="a", producer="n" * size).next_sequence == 2

    def retry_window(self, size: int) -> None:
        self._rpc.DeleteProducer(log="a", producer="p")
        batches = [
            pb.AppendRequest(log="a", records=[pb.Record()], producer="p", sequence=number + 1)
            for number in range(size)
        ]
        self._session([pb.AppendSessionRequest(batches=batches)])
        assert self._rpc.Append(log="a", records=[{}], producer="p", sequence=1).duplicate

    def session_batches(self, size: int) -> None:
        batch = pb.AppendRequest(log="a", records=[pb.Record()])
        assert self._session([pb.AppendSessionRequest(batches=[batch] * size)]) == size

    def session_message_bytes(self, size: int) -> None:
        batch = append_of_size(size - 6)
        message = filler(b"\x0a", size)[:6] + batch
        call: Any = self._rpc.channel.stream_stream("/firmlog.v1.LogService/AppendSession")
        (answer,) = call(iter([message]), PATIENCE_SECONDS)
        (result,) = pb.AppendSessionResponse.FromString(answer).results
        assert result.HasField("stored"), result

    def append_message_bytes(self, size: int) -> None:
        call: Any = self._rpc.channel.unary_unary("/firmlog.v1.LogService/Append")
        call(append_of_size(size), PATIENCE_SECONDS)

    def other_message_bytes(self, size: int) -> None:
        request = padded(pb.DescribeLogRequest(log="a"), size)
        bind(self._rpc.channel.unary_unary, "DescribeLog")(request, PATIENCE_SECONDS)

    def backup_request_bytes(self, size: int) -> None:
        request = pb.BackupRequest(held_files=bytes(size + -size % 32))
        assert list(bind(self._rpc.channel.unary_stream, "Backup")(request, PATIENCE_SECONDS))

    def logs(self, numbers: range) -> None:
        names = [f"log-{number}" for number in numbers if number > 0]  # There is one already.
        self._call_all("CreateLog", ({"log": name} for name in names))
        batches = [pb.AppendRequest(log=name, records=[pb.Record()]) for name in names]
        parts = chunks(range(len(batches)), 1000)
        self._session(pb.AppendSessionRequest(batches=batches[p.start : p.stop]) for p in parts)
        assert self._rpc.GetInfo().log_count == numbers.stop

    def keys(self, numbers: range) -> None:
        def request(part: range) -> pb.AppendSessionRequest:
            records = [pb.Record(key=b"key-%d" % number) for number in part]
            return pb.AppendSessionRequest(batches=[pb.AppendRequest(log="a", records=records)])

        self._session(map(request, chunks(numbers, 10_000)))
        assert self._rpc.DescribeLog(log="a").log.key_count == numbers.stop
        assert self._rpc.GetLatest(log="a", key=b"key-0").record.lsn == 1

    def _produce(self, numbers: range, log_of: Callable[[int], str]) -> None:
        def batch(n: int) -> pb.AppendRequest:
            return pb.AppendRequest(log=log_of(n), records=[{}], producer=f"p{n}", sequence=1)

        parts = chunks(numbers, 1000)
        self._session(pb.AppendSessionRequest(batches=map(batch, part)) for part in parts)
        assert self._rpc.GetProducer(log=log_of(0), producer="p0").last_lsn == 1

    def producers_of_a_log(self, numbers: range) -> None:
        self._produce(numbers, lambda _: "a")

    def producers(self, numbers: range) -> None:
        self._call_all("CreateLog", ({"log": f"l{n // 5000}"} for n in numbers if n % 5000 == 0))
        self._produce(numbers, lambda n: f"l{n // 5000}")

    def cursors_of_a_log(self, numbers: range) -> None:
        fields = ({"log": "a", "cursor": f"c{number}", "holds": True} for number in numbers)
        self._call_all("SetCursor", fields)
        assert len(self._rpc.ListCursors(log="a").cursors) == numbers.stop

    def cursors(self, numbers: range) -> None:
        self._call_all("CreateLog", ({"log": f"l{n // 1000}"} for n in numbers if n % 1000 == 0))
        self._call_all("SetCursor", ({"log": f"l{n // 1000}", "cursor": f"c{n}"} for n in numbers))

    def streams(self, numbers: range) -> None:
        call = bind(self._rpc.channel.unary_stream, "Read")
        for _ in numbers:
            reader = call(pb.ReadRequest(log="a", follow=True))
            self._stack.callback(reader.cancel)
            next(reader)

    def rings(self, numbers: range) -> None:
        for _ in numbers:
            ring = self._stack.enter_context(socket.socket(socket.AF_UNIX))
            ring.connect(str(self._daemon.socket))
            ring.sendall(struct.pack("<8sII", b"FIRMRING", 1, 1))
            reason, size, text = struct.unpack("<12xHH240s", ring.recv(256, socket.MSG_WAITALL))
            if reason:
                raise RefusalError(pb.Error(reason=reason, message=text[:size].decode()))

    def calls_in_progress(self, size: int) -> None:
        async def run() -> None:
            async with grpc.aio.insecure_channel(self._daemon.tcp, CHANNEL_OPTIONS) as channel:
                append = bind(channel.unary_unary, "Append")
                request = pb.AppendRequest(log="a", records=[pb.Record()])
                with stuck(self._daemon.pid, "sequencer"):
                    calls = [asyncio.ensure_future(append(request)) for _ in range(size)]
                    # Only a refusal can come now.
                    await asyncio.wait(calls, timeout=10, return_when=asyncio.FIRST_COMPLETED)
                for outcome in await asyncio.gather(*calls, return_exceptions=True):
                    if isinstance(outcome, grpc.RpcError):
                        raise RefusalError(error_of(outcome))
                    assert isinstance(outcome, pb.AppendResponse)

        asyncio.run(run())
