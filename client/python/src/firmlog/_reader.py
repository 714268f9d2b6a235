"""Reading a log."""

from __future__ import annotations

import functools
import math
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

import grpc

from firmlog import _errors, _types
from firmlog._connector import Cancellation, Connector, Link, cancellation
from firmlog._errors import FirmlogError, Outcome
from firmlog._shelter import sheltered
from firmlog._types import ReadBatch, Record
from firmlog.v1 import firmlog_pb2 as pb

# What a member that lags may say to a read that began on another.
_BEHIND = (_errors.OutOfRangeError, _errors.LogNotFoundError, _errors.LogReplacedError)


def _receive(link: Link, call: Iterator[pb.ReadResponse]) -> pb.ReadResponse | None:
    try:
        response = next(call, None)
    except grpc.RpcError as error:
        raise link.explain(error) from None
    link.last_heard = time.monotonic()
    return response


class Reader:
    """An iterator over records in LSN order; see Log.read().

    After a lost connection it resumes by itself, with no gap and no repeat. Only
    cancel() may be called while another thread is using it.
    """

    def __init__(self, owner: object, connector: Connector, request: pb.ReadRequest) -> None:
        self._owner = owner  # A client closes once nothing refers to it.
        self._connector = connector
        self._request = request
        self._scope = Cancellation()
        self._call: tuple[Link, Any] | None = None
        self._records: deque[Record] = deque()
        self._begun = False
        self._ended = False
        self._end_seen = False
        self._failure: FirmlogError | None = None

    def __enter__(self) -> Reader:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    def __iter__(self) -> Reader:
        return self

    def __next__(self) -> Record:
        while True:
            try:
                return self._records.popleft()
            except IndexError:
                pass
            batch = self.next_batch()
            if batch is None:
                raise StopIteration
            self._records.extend(batch.records)

    def batches(self) -> Iterator[ReadBatch]:
        """Iterates over the daemon's responses, in place of single records."""
        return iter(self.next_batch, None)

    def cancel(self) -> None:
        """Ends the read with CancelledError, and wakes a thread that waits in it."""
        self._scope.cancel()
        self._records.clear()

    def next_batch(self) -> ReadBatch | None:
        """Waits for the next response. Returns None at the end of the read."""
        if not self._failure:
            token = cancellation.set(self._scope)
            try:
                return self._fetch()
            except FirmlogError as error:
                self._failure = _errors.with_outcome(error, Outcome.NOT_WRITTEN)
            except BaseException:
                self._hang_up()  # A response may have been lost to the interrupt.
                raise
            finally:
                cancellation.reset(token)
            self._hang_up()
        raise _errors.duplicate(self._failure)

    def _hang_up(self) -> None:
        call, self._call = self._call, None
        if call:
            sheltered(call[1].cancel)

    def _fetch(self) -> ReadBatch | None:
        pauses = self._connector.route.pauses()
        give_up = cause = None
        while not self._ended:
            self._connector.check_live()
            try:
                if not self._call:
                    give_up = give_up or self._give_up_time()
                    link = self._connector.link(give_up)
                    self._call = link, link.stream("Read", self._request)
                    self._scope.watch(self._call[1])
                response = sheltered(functools.partial(_receive, *self._call))
            except FirmlogError as error:
                failure = _errors.duplicate(error)  # Its traceback would keep the link.
            else:
                if response is not None:
                    return self._deliver(response)
                self._ended = True
                break
            self._connector.check_live()
            used = self._call[0] if self._call else None
            self._call = None
            if isinstance(failure, _BEHIND) and self._begun and self._request.allow_stale:
                self._request.allow_stale = False
            elif not self._connector.reroute(used, failure):
                raise failure
            give_up = give_up or self._give_up_time()
            if not cause or time.monotonic() < give_up:
                cause = _errors.blame(cause, failure)
            self._connector.pause(next(pauses), give_up, cause)
        if self._scope.event.is_set() and not self._end_seen:
            self._connector.check_live()  # Records may have been dropped.
        self._end_seen = True
        self._hang_up()
        return None

    def _give_up_time(self) -> float:
        return math.inf if self._request.follow else self._connector.deadline(None)

    def _deliver(self, response: pb.ReadResponse) -> ReadBatch:
        """Also turns the request into the one that resumes after this response."""
        records = [_types.record(stored) for stored in response.records]
        batch = ReadBatch(records, response.next_lsn, response.caught_up, response.log_id)
        self._begun = True
        request = self._request
        request.from_lsn = batch.next_lsn
        request.log_id = batch.log_id
        if request.limit:
            request.limit -= min(len(records), request.limit)
            self._ended = request.limit == 0
        return batch
