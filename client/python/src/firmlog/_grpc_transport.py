"""An append session over gRPC."""

from __future__ import annotations

import queue
import threading
import time
from collections import deque

import grpc

from firmlog import _errors, _messages
from firmlog._address import Endpoint
from firmlog._batch import Answer, Batch
from firmlog._connector import Connector
from firmlog._errors import FirmlogError, Outcome
from firmlog._types import AppendResult
from firmlog.v1 import firmlog_pb2 as pb

_MAX_MESSAGE_BATCHES = 1024
# Well short of the daemon's 4 MiB. A larger batch goes alone.
_MAX_MESSAGE_BYTES = 1 << 20
# Bounds the copies of unanswered batches, even those whose callers gave up.
_MAX_UNANSWERED_BYTES = 8 << 20


def _fill(request: pb.AppendRequest, batch: Batch, client_id: bytes, answered_below: int) -> None:
    request.client_id = client_id
    request.batch_number = batch.number
    request.answered_below = answered_below
    if batch.in_doubt:
        request.resent = True
    if batch.commit is not None:
        request.commit.SetInParent()  # Even if it is empty.
        request.commit.MergeFromString(batch.commit)
        return
    if batch.writer and batch.writer.producer:
        request.producer = batch.writer.producer
        request.sequence = batch.sequence
    _messages.fill_append(request, batch.log, batch.log_id, batch.records, batch.conditions)


def _result(part: pb.AppendResponse, duplicate: bool) -> AppendResult:
    return AppendResult(part.first_lsn, part.last_lsn, part.time_unix_nanos, duplicate, part.log_id)


def _stored(response: pb.AppendResponse) -> Answer:
    duplicate = response.duplicate
    if response.last_lsn:
        return _result(response, duplicate)
    return [_result(part, duplicate) for part in response.parts]


class GrpcTransport:
    """See Transport. grpcio reads a stream only by blocking, so that takes a thread."""

    def __init__(self, connector: Connector, endpoint: Endpoint, deadline: float) -> None:
        self.endpoint = endpoint
        self._client_id = connector.client_id
        self._link = connector.link_to(endpoint, deadline, fresh=True)
        self._outgoing: queue.SimpleQueue[pb.AppendSessionRequest | None] = queue.SimpleQueue()
        self._incoming: queue.SimpleQueue[pb.AppendSessionResponse | FirmlogError | None] = (
            queue.SimpleQueue()
        )
        self._message = pb.AppendSessionRequest()
        self._message_bytes = 0
        self._unanswered: deque[int] = deque()  # The size of each batch.
        self._unanswered_bytes = 0
        self._open = True
        self._call = self._link.stream("AppendSession", iter(self._outgoing.get, None))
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

    def send(self, batch: Batch, answered_below: int) -> bool:
        if self._unanswered_bytes >= _MAX_UNANSWERED_BYTES:
            return False
        size = batch.size + 16 * len(batch.records) + 512  # No less than its encoding.
        if (
            self._message_bytes + size > _MAX_MESSAGE_BYTES
            or len(self._message.batches) == _MAX_MESSAGE_BATCHES
        ):
            self._flush()
        request = self._message.batches.add(after_batch=batch.after_batch)
        _fill(request, batch, self._client_id, answered_below)
        self._message_bytes += size
        self._unanswered.append(size)
        self._unanswered_bytes += size
        return True

    def _flush(self) -> None:
        if self._message_bytes:
            self._outgoing.put(self._message)
            self._message = pb.AppendSessionRequest()
            self._message_bytes = 0

    def receive(self, timeout: float) -> list[Answer]:
        self._flush()
        answers: list[Answer] = []
        try:
            event = self._incoming.get(timeout=timeout)
            while not isinstance(event, FirmlogError):
                for result in event.results if event is not None else ():
                    if not self._unanswered:
                        message = "the daemon sent an answer too many"
                        raise _errors.UnavailableError(message, Outcome.UNKNOWN)
                    self._unanswered_bytes -= self._unanswered.popleft()
                    stored = result.HasField("stored")
                    answers.append(
                        _stored(result.stored) if stored else _errors.from_proto(result.error)
                    )
                event = self._incoming.get_nowait()
        except queue.Empty:
            return answers
        if not answers:
            raise event
        self._incoming.put(event)  # The end comes after the answers.
        return answers

    def exchange(self, batch: Batch) -> Answer | None:
        # A unary call stays on this thread; the stream would cross four others.
        # It takes no `after_batch`, and needs none, since all earlier batches are answered.
        request = pb.AppendRequest()
        _fill(request, batch, self._client_id, batch.number)
        try:
            return _stored(self._link.call("Append", request, batch.deadline))
        except _errors.DeadlineExceededError:
            return _errors.with_outcome(_errors.timed_out(None), Outcome.UNKNOWN)
        except FirmlogError as error:
            return error

    def wake(self) -> None:
        self._incoming.put(None)

    def close(self) -> None:
        self._call.cancel()
        self._outgoing.put(None)
