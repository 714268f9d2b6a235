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
from firmlog._connector import Connector
from firmlog._errors import FirmlogError, Outcome
from firmlog._link import Cancellation, Link, cancellation
from firmlog._shelter import sheltered
from firmlog._types import ReadBatch, Record
from firmlog._vigil import Wait
from firmlog.v1 import firmlog_pb2 as pb

# What a member that lags may say to a read that began on another.
_BEHIND = (_errors.OutOfRangeError, _errors.LogNotFoundError, _errors.LogReplacedError)
# A short timeout does not make a following read leave a daemon that is only busy.
_FOLLOWING_LEAST_SECONDS = 2.0


class Reader:
    """An iterator over records in LSN order or its reverse; see Log.read().

    After a lost connection it resumes by itself, with no gap and no repeat. Unless
    it follows, it fails once it has waited the client's timeout for a response. Only
    cancel() may be called while another thread is using it.
    """

    def __init__(self, owner: object, connector: Connector, request: pb.ReadRequest) -> None:
        self._owner = owner  # A client closes once nothing refers to it.
        self._connector = connector
        self._request = request
        least = _FOLLOWING_LEAST_SECONDS if request.follow else 0
        self._limit = max(connector.settings.timeout, least)  # On the daemon's silence.
        self._scope = Cancellation()
        self._call: tuple[Link, Any] | None = None
        self._records: deque[Record] = deque()
        self._begun = False
        self._opened = False  # The call has had a response.
        self._give_up = math.inf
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
        connector = self._connector
        pauses = connector.route.pauses()
        self._give_up = math.inf if self._request.follow else connector.deadline(None)
        refused_until = math.inf
        cause = None
        while not self._ended:
            connector.check_live()
            try:
                if not self._call:
                    link = connector.link(self._give_up)
                    self._call = link, link.stream("Read", self._request)
                    self._opened = False
                    self._scope.watch(self._call[1])
                response = sheltered(functools.partial(self._receive, *self._call))
            except FirmlogError as error:
                failure = _errors.duplicate(error)  # Its traceback would keep the link.
            else:
                if response is None:
                    self._ended = True
                    break
                # That a call opens does not show that the read can go on.
                resumed = self._begun and not self._opened
                batch = self._deliver(response)
                if resumed:
                    continue
                return batch
            connector.check_live()
            used = self._call[0] if self._call else None
            self._call = None
            if isinstance(failure, _errors.DeadlineExceededError):
                raise _errors.timed_out(cause)
            if isinstance(failure, _BEHIND) and self._begun and self._request.allow_stale:
                self._request.allow_stale = False
            elif not connector.reroute(used, failure):
                raise failure
            # With one address, a member that was removed or cut off leads nowhere.
            if isinstance(failure, _errors.NotLeaderError) and connector.route.is_lone:
                refused_until = min(refused_until, time.monotonic() + self._limit)
                if time.monotonic() >= refused_until:
                    raise failure
            else:
                refused_until = math.inf
            if not cause or time.monotonic() < self._give_up:
                cause = _errors.blame(cause, failure)
            connector.pause(next(pauses), self._give_up, cause)
        if self._scope.event.is_set() and not self._end_seen:
            connector.check_live()  # Records may have been dropped.
        self._end_seen = True
        self._hang_up()
        return None

    def _receive(self, link: Link, call: Iterator[pb.ReadResponse]) -> pb.ReadResponse | None:
        follows = self._request.follow
        # The daemon is also quiet while it walks back through a key's history.
        may_be_quiet = self._opened and (follows or self._request.key)
        deadline = time.monotonic() + self._limit if follows else self._give_up
        wait = Wait(link, call, deadline, self._limit if may_be_quiet else 0)
        try:
            with self._connector.vigil.over(wait):
                response = next(call, None)
        except grpc.RpcError as error:
            if not wait.expired:
                raise link.explain(error) from None
            raise (_errors.went_silent() if follows else _errors.timed_out(None)) from None
        finally:
            self._give_up = max(self._give_up, wait.deadline)
        link.last_heard = time.monotonic()
        return response

    def _deliver(self, response: pb.ReadResponse) -> ReadBatch:
        """Also turns the request into the one that resumes after this response."""
        request = self._request
        if not response.searching and (request.filters or request.reverse):
            raise _errors.InvalidArgumentError("this daemon is too old to filter or reverse a read")
        records = [_types.record(stored) for stored in response.records]
        batch = ReadBatch(
            records,
            response.next_lsn,
            response.caught_up,
            response.log_id,
            response.end_lsn,
            response.scanned_records,
            response.reached_unix_nanos if response.HasField("reached_unix_nanos") else None,
        )
        self._begun = self._opened = True
        if request.HasField("since_unix_nanos"):  # That time may be yet to come.
            request.min_time_unix_nanos = request.since_unix_nanos
        request.end_lsn = batch.end_lsn or request.end_lsn
        if batch.next_lsn:
            request.from_lsn = batch.next_lsn
        request.log_id = batch.log_id
        if request.limit:
            request.limit -= min(len(records), request.limit)
            self._ended = request.limit == 0
        return batch
