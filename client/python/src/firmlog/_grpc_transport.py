"""An append session over gRPC."""

from __future__ import annotations

import queue
import threading
import time
from collections import deque

import grpc

from firmlog import _errors
from firmlog._batch import Answer, Batch
from firmlog._errors import FirmlogError, Outcome
from firmlog._link import Link
from firmlog._types import AppendResult
from firmlog.v1 import firmlog_pb2 as pb

_MAX_MESSAGE_BATCHES = 1024
# Well short of the daemon's 4 MiB. A larger batch goes alone.
_MAX_MESSAGE_BYTES = 1 << 20
# Bounds the copies of unanswered batches, even those whose callers gave up.
_MAX_UNANSWERED_BYTES = 8 << 20


def _fill(request: pb.AppendRequest, batch: Batch) -> None:
    request.log = batch.lane.log
    request.log_id = batch.lane.log_id
    if batch.producer:
        request.producer = batch.producer
        request.sequence = batch.sequence
    request.fence_token, request.expected_next_lsn, key_lsn = batch.conditions
    if key_lsn is not None:
        request.expected_key_lsn = key_lsn
    add = request.records.add
    for record in batch.records:
        if isinstance(record, bytes):
            add().body = record
        else:
            add_header = add(body=record[0], key=record[1]).headers.add
            for name, value in record[2]:
                add_header(name=name, value=value)


def _result(stored: pb.AppendResponse) -> AppendResult:
    return AppendResult(
        stored.first_lsn, stored.last_lsn, stored.time_unix_nanos, stored.duplicate, stored.log_id
    )


class GrpcTransport:
    """See Transport. grpcio reads a stream only by blocking, so that takes a thread."""

    def __init__(self, link: Link) -> None:
        self.endpoint = link.endpoint
        self._link = link
        self._outgoing: queue.SimpleQueue[pb.AppendSessionRequest | None] = queue.SimpleQueue()
        self._incoming: queue.SimpleQueue[pb.AppendSessionResponse | FirmlogError | None] = (
            queue.SimpleQueue()
        )
        self._message = pb.AppendSessionRequest()
        self._message_bytes = 0
        self._unanswered: deque[int] = deque()  # The size of each batch.
        self._unanswered_bytes = 0
        self._open = True
        self._call = link.stream("AppendSession", iter(self._outgoing.get, None))
        threading.Thread(target=self._listen, name="firmlog-receive", daemon=True).start()

    def _listen(self) -> None:
        end: FirmlogError = _errors.UnavailableError("the daemon ended the session")
        try:
            for response in self._call:
                self._link.last_heard = time.monotonic()
                self._incoming.put(response)
        except grpc.RpcError as error:
            end = self._link.explain(error)
        finally:
            self._open = False
            self._incoming.put(_errors.with_outcome(end, Outcome.UNKNOWN))

    def is_open(self) -> bool:
        return self._open

    def send(self, batch: Batch, *, resume: bool) -> bool:
        if self._unanswered_bytes >= _MAX_UNANSWERED_BYTES:
            return False
        size = batch.size + 16 * batch.count + 512  # No less than its encoding.
        if (
            self._message_bytes + size > _MAX_MESSAGE_BYTES
            or len(self._message.batches) == _MAX_MESSAGE_BATCHES
        ):
            self.flush()
        _fill(self._message.batches.add(resume=resume), batch)
        self._message_bytes += size
        self._unanswered.append(size)
        self._unanswered_bytes += size
        return True

    def flush(self) -> None:
        if self._message_bytes:
            self._outgoing.put(self._message)
            self._message = pb.AppendSessionRequest()
            self._message_bytes = 0

    def receive(self, timeout: float) -> list[Answer]:
        answers: list[Answer] = []
        try:
            event = self._incoming.get(timeout=timeout)
            while not isinstance(event, FirmlogError):
                for result in event.results if event is not None else ():
                    self._unanswered_bytes -= self._unanswered.popleft() if self._unanswered else 0
                    stored = result.HasField("stored")
                    answers.append(
                        _result(result.stored) if stored else _errors.from_proto(result.error)
                    )
                event = self._incoming.get_nowait()
        except queue.Empty:
            return answers
        if not answers:
            raise event
        self._incoming.put(event)  # The end comes after the answers.
        return answers

    def exchange(self, batch: Batch) -> Answer:
        # A unary call stays on this thread; the stream would cross four others.
        request = pb.AppendRequest()
        _fill(request, batch)
        try:
            return _result(self._link.call("Append", request, batch.deadline))
        except FirmlogError as error:
            return error

    def wake(self) -> None:
        self._incoming.put(None)

    def abort(self) -> None:
        """Closing the connector has already cancelled the call."""

    def close(self) -> None:
        self._call.cancel()
        self._outgoing.put(None)
