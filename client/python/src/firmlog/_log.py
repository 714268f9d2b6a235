"""A handle on one log. firmlog.proto describes each call."""

from __future__ import annotations

import functools
import sys
import time
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import TYPE_CHECKING, TypeVar

from google.protobuf.message import Message

from firmlog import _checks, _filter, _messages, _queue_types, _types
from firmlog._append import Appender, Writer
from firmlog._batch import WriterState
from firmlog._consumer import Consumer, Consumption
from firmlog._delivery import Delivery
from firmlog._errors import InvalidArgumentError, LogExistsError, QueueExistsError
from firmlog._filter import Filter
from firmlog._outputs import Outputs
from firmlog._queue_types import PendingRecord, QueueInfo, QueueSettings, RedriveResult
from firmlog._reader import Reader
from firmlog._shift import Shift
from firmlog._types import (
    Cursor,
    Data,
    FenceResult,
    LatestRecord,
    LogInfo,
    LogSettings,
    ProducerInfo,
    Record,
    TrimResult,
    WhenFull,
    copy_fields,
)
from firmlog._worker import Worker
from firmlog.v1 import firmlog_pb2 as pb

if TYPE_CHECKING:
    from firmlog._client import Client

_MAX_PAGE_RECORDS = 1000

_M = TypeVar("_M", bound=Message)


class Log(Appender):
    """A handle on one log; see Client.log(). Thread-safe.

    Its appends are independent: a failure affects that call alone.

    Attributes:
        name: The log's name.
        log_id: If not 0, the id that the log must have.
    """

    name: str
    log_id: int

    def __init__(self, client: Client, name: str, log_id: int) -> None:
        super().__init__(client, name, log_id, 0)
        self.name = name
        self.log_id = log_id

    def __repr__(self) -> str:
        return f"<firmlog.Log {self.name!r}>"

    def create(
        self,
        settings: LogSettings | None = None,
        *,
        exist_ok: bool = False,
        timeout: float | None = None,
    ) -> LogInfo:
        """Creates the log. With `exist_ok`, one that exists keeps its own settings."""
        settings = settings or LogSettings()
        fields = vars(settings) | {"when_full": _types.when_full_value(settings.when_full)}
        request = pb.CreateLogRequest(
            log=self.name, settings=_messages.make(pb.LogSettings, **fields)
        )
        deadline = self._connector.deadline(timeout)
        try:
            created = self._connector.call(request, pb.CreateLogResponse, deadline, changes=True)
        except LogExistsError:
            if not exist_ok:
                raise
            return self.describe(timeout=deadline - time.monotonic())
        return _types.log_info(created.log)

    def describe(self, *, timeout: float | None = None) -> LogInfo:
        """Returns the log's range, settings and fence token."""
        response = self._ask(pb.DescribeLogRequest, pb.DescribeLogResponse, timeout)
        return _types.log_info(response.log)

    def update(
        self,
        *,
        max_age_seconds: int | None = None,
        max_bytes: int | None = None,
        when_full: WhenFull | None = None,
        trim_consumed: bool | None = None,
        is_protected: bool | None = None,
        forget_keys: bool | None = None,
        fence_token: int = 0,
        timeout: float | None = None,
    ) -> LogInfo:
        """Changes the given settings. Those that can drop records need a fenced log's token."""
        response = self._change(
            pb.UpdateLogRequest,
            pb.UpdateLogResponse,
            timeout,
            max_age_seconds=max_age_seconds,
            max_bytes=max_bytes,
            when_full=_types.when_full_value(when_full),
            trim_consumed=trim_consumed,
            is_protected=is_protected,
            forget_keys=forget_keys,
            fence_token=fence_token,
        )
        return _types.log_info(response.log)

    def delete(self, *, fence_token: int = 0, timeout: float | None = None) -> None:
        """Deletes the log with its records, keys, producers, cursors and queues."""
        self._change(pb.DeleteLogRequest, pb.DeleteLogResponse, timeout, fence_token=fence_token)

    def writer(
        self,
        producer: str | None = None,
        *,
        sequence: int = 0,
        fence_token: int = 0,
        timeout: float | None = None,
    ) -> Writer:
        """Opens a writer, for appends that must commit in order.

        Args:
            producer: A name under which a later run can go on where this one stops.
            sequence: The producer's number for the first record; 0 means its next.
                A writer that is given one never merges appends, so that a later
                run can repeat them exactly.
            fence_token: The token for all its appends.
            timeout: Seconds for opening it.
        """
        _checks.unsigned("fence_token", fence_token)
        if _checks.unsigned("sequence", sequence) and producer is None:
            raise InvalidArgumentError("a sequence needs a producer")
        if sequence >= 1 << 63:
            raise InvalidArgumentError(f"the sequence {sequence} leaves no room to count")
        deadline = self._connector.deadline(timeout)
        pinned = Log(self._client, self.name, self.describe(timeout=timeout).id)
        start = ProducerInfo()
        if producer is not None:
            start = pinned.get_producer(producer, timeout=deadline - time.monotonic())
        first = sequence or start.next_sequence
        state = WriterState(producer or "", sequence != 0, next_sequence=first, durable_below=first)
        return Writer(pinned, state, fence_token, start)

    def consumer(
        self, cursor: str, handler: Callable[[Record], Outputs], *, until_caught_up: bool = False
    ) -> Consumer:
        """Returns a consumer, whose run() gives the handler each record from the cursor on.

        Args:
            cursor: Where it stands. If there is none, it starts at the oldest record.
            handler: May return or yield pairs of a log's name and a record. They are
                committed with the cursor, and so stored once through any crash.
                Anything else that it does may be repeated after one.
            until_caught_up: Ends where the log ended when run() began.
        """
        return Consumer(Consumption(self, cursor, until_caught_up), handler)

    def worker(
        self,
        queue: str,
        handler: Callable[[Delivery], Outputs],
        *,
        concurrency: int = 1,
        prefetch: int = 0,
        until_empty: bool = False,
        name: str | None = None,
    ) -> Worker:
        """Returns a worker, whose run() gives the handler a share of a queue's records.

        Args:
            queue: A queue of this log; see create_queue().
            handler: Runs on the worker's threads. If it returns, the record is done. It may
                return or yield pairs of a log's name and a record, which are stored with that,
                and once. It may raise Retry, Release or Reject; any other exception is logged,
                and is a retry. Anything else that it does may be repeated.
            concurrency: How many calls of the handler may run at once.
            prefetch: How many more records to hold ready. The two may come to 1,000.
            until_empty: Ends once the queue has nothing unfinished.
            name: For list_pending(). The default is the host's name and the process id.
        """
        make_shift = functools.partial(Shift, self, queue, concurrency, prefetch, until_empty, name)
        return Worker(make_shift, handler)

    def read(
        self,
        from_lsn: int | None = None,
        *,
        since: datetime | int | None = None,
        last: int | None = None,
        cursor: str | None = None,
        until: datetime | int | None = None,
        limit: int | None = None,
        key: Data = b"",
        follow: bool = False,
        allow_stale: bool = False,
        filters: Iterable[Filter] = (),
        reverse: bool = False,
        end_lsn: int | None = None,
    ) -> Reader:
        """Returns a reader, which starts when it is first asked for something.

        Give at most one place to start; the default is the oldest record. A time
        is a datetime with a time zone, or nanoseconds since 1970.

        Args:
            from_lsn: Starts at this LSN.
            since: Starts at the first record of this time or later.
            last: Starts this many records before the end or, with `filters`, at the
                first of the last so many matches.
            cursor: Starts at this cursor, which reading does not move.
            until: Ends before the first record of this time or later.
            limit: Ends after this many records; at least 1.
            key: Yields only the records with this key.
            follow: Waits for new records, in place of ending, until `until` has passed.
            allow_stale: Lets any member of a group answer, with committed records
                that may lag the leader's.
            filters: Yields only the records that pass all of these; at most 16.
            reverse: Yields the same range newest first, so that `limit` keeps the
                newest. Not with `follow`.
            end_lsn: Leaves out the records from this LSN on; at least 1.
        """
        if sum(start is not None for start in (from_lsn, since, last, cursor)) > 1:
            raise InvalidArgumentError("give only one of from_lsn, since, last and cursor")
        if limit == 0:
            raise InvalidArgumentError("limit must be at least 1, or None for no limit")
        if end_lsn == 0:
            raise InvalidArgumentError("end_lsn must be at least 1, or None for no end")
        request = self._request(
            pb.ReadRequest,
            from_lsn=from_lsn,
            since_unix_nanos=_types.unix_nanos(since),
            last=last,
            cursor=None if cursor is None else _checks.name("cursor", cursor),
            until_unix_nanos=_types.unix_nanos(until),
            limit=limit,
            key=_checks.to_bytes("a key", key),
            follow=follow,
            allow_stale=allow_stale,
            filters=_filter.messages(filters),
            reverse=reverse,
            end_lsn=end_lsn,
        )
        return Reader(self._client, self._connector, request)

    def get_latest(self, key: Data, *, timeout: float | None = None) -> LatestRecord:
        """Returns the latest record of a key. The log must index keys."""
        key = _checks.to_bytes("a key", key)
        latest = self._ask(pb.GetLatestRequest, pb.GetLatestResponse, timeout, key=key)
        record = _types.record(latest.record) if latest.HasField("record") else None
        return LatestRecord(latest.lsn, record)

    def fence(
        self, *, expected_token: int | None = None, timeout: float | None = None
    ) -> FenceResult:
        """Gives the log a new token, which append, trim and delete then need."""
        response = self._change(
            pb.FenceRequest, pb.FenceResponse, timeout, expected_token=expected_token
        )
        return copy_fields(FenceResult, response)

    def trim(
        self, before_lsn: int, *, fence_token: int = 0, timeout: float | None = None
    ) -> TrimResult:
        """Drops the records below an LSN."""
        response = self._change(
            pb.TrimRequest, pb.TrimResponse, timeout, before_lsn=before_lsn, fence_token=fence_token
        )
        return copy_fields(TrimResult, response)

    def get_producer(self, producer: str, *, timeout: float | None = None) -> ProducerInfo:
        """Returns where a producer should go on from."""
        _checks.name("producer", producer)
        response = self._ask(
            pb.GetProducerRequest, pb.GetProducerResponse, timeout, producer=producer
        )
        return copy_fields(ProducerInfo, response)

    def delete_producer(self, producer: str, *, timeout: float | None = None) -> None:
        """Forgets a producer, so that its next batch must have sequence 1."""
        _checks.name("producer", producer)
        self._change(
            pb.DeleteProducerRequest, pb.DeleteProducerResponse, timeout, producer=producer
        )

    def set_cursor(
        self,
        cursor: str,
        next_lsn: int,
        *,
        expected_next_lsn: int | None = None,
        holds: bool | None = None,
        fence_token: int = 0,
        timeout: float | None = None,
    ) -> Cursor:
        """Creates or moves a cursor.

        Args:
            cursor: Its name.
            next_lsn: The first record not yet handled; 0 means the oldest.
            expected_next_lsn: Where it must be now; 0 if it must not exist.
            holds: Whether trims and retention stop at it. None leaves that alone.
            fence_token: If not 0, the token that the log must have.
            timeout: Seconds for the call.
        """
        response = self._change(
            pb.SetCursorRequest,
            pb.SetCursorResponse,
            timeout,
            cursor=_checks.name("cursor", cursor),
            next_lsn=next_lsn,
            expected_next_lsn=expected_next_lsn,
            holds=holds,
            fence_token=fence_token,
        )
        return copy_fields(Cursor, response.cursor)

    def get_cursor(self, cursor: str, *, timeout: float | None = None) -> Cursor:
        """Returns one cursor."""
        _checks.name("cursor", cursor)
        response = self._ask(pb.GetCursorRequest, pb.GetCursorResponse, timeout, cursor=cursor)
        return copy_fields(Cursor, response.cursor)

    def delete_cursor(self, cursor: str, *, timeout: float | None = None) -> None:
        """Deletes a cursor."""
        _checks.name("cursor", cursor)
        self._change(pb.DeleteCursorRequest, pb.DeleteCursorResponse, timeout, cursor=cursor)

    def list_cursors(self, *, timeout: float | None = None) -> list[Cursor]:
        """Returns the log's cursors in name order."""
        response = self._ask(pb.ListCursorsRequest, pb.ListCursorsResponse, timeout)
        return [copy_fields(Cursor, cursor) for cursor in response.cursors]

    def create_queue(
        self,
        queue: str,
        settings: QueueSettings | None = None,
        *,
        from_lsn: int = 0,
        only_new: bool = False,
        exist_ok: bool = False,
        timeout: float | None = None,
    ) -> QueueInfo:
        """Creates a queue: a durable view of the log, whose records workers share.

        Args:
            queue: Its name.
            settings: Those that are not to be the default.
            from_lsn: Its first record; 0 means the oldest.
            only_new: In place of `from_lsn`, starts at the log's end.
            exist_ok: Returns a queue that exists, which keeps its own settings.
            timeout: Seconds for the call.
        """
        deadline = self._connector.deadline(timeout)
        try:
            created = self._change(
                pb.CreateQueueRequest,
                pb.CreateQueueResponse,
                timeout,
                queue=_checks.name("queue", queue),
                settings=_messages.queue_settings(settings or QueueSettings()),
                from_lsn=from_lsn,
                only_new=only_new,
            )
        except QueueExistsError:
            if not exist_ok:
                raise
            return self.describe_queue(queue, timeout=deadline - time.monotonic())
        return _queue_types.queue_info(created.queue)

    def update_queue(
        self, queue: str, settings: QueueSettings, *, timeout: float | None = None
    ) -> QueueInfo:
        """Changes the settings that are not None."""
        response = self._change(
            pb.UpdateQueueRequest,
            pb.UpdateQueueResponse,
            timeout,
            queue=_checks.name("queue", queue),
            settings=_messages.queue_settings(settings),
        )
        return _queue_types.queue_info(response.queue)

    def delete_queue(self, queue: str, *, timeout: float | None = None) -> None:
        """Deletes a queue, whatever it has left unfinished. The log keeps its records."""
        _checks.name("queue", queue)
        self._change(pb.DeleteQueueRequest, pb.DeleteQueueResponse, timeout, queue=queue)

    def describe_queue(self, queue: str, *, timeout: float | None = None) -> QueueInfo:
        """Returns a queue's settings and progress."""
        _checks.name("queue", queue)
        found = self._ask(pb.DescribeQueueRequest, pb.DescribeQueueResponse, timeout, queue=queue)
        return _queue_types.queue_info(found.queue)

    def list_queues(self, *, timeout: float | None = None) -> list[QueueInfo]:
        """Returns the log's queues in name order."""
        response = self._ask(pb.ListQueuesRequest, pb.ListQueuesResponse, timeout)
        return [_queue_types.queue_info(queue) for queue in response.queues]

    def list_pending(
        self,
        queue: str,
        *,
        from_lsn: int = 0,
        limit: int | None = None,
        timeout: float | None = None,
    ) -> list[PendingRecord]:
        """Returns the records that a queue has handed out and not finished, in LSN order."""
        deadline = self._connector.deadline(timeout)
        _checks.name("queue", queue)
        request = self._request(pb.ListPendingRequest, queue=queue, from_lsn=from_lsn)
        wanted = sys.maxsize if limit is None else _checks.unsigned("limit", limit)
        records: list[PendingRecord] = []
        while len(records) < wanted:
            request.page_size = min(wanted - len(records), _MAX_PAGE_RECORDS)
            page = self._connector.call(request, pb.ListPendingResponse, deadline, changes=False)
            records += map(_queue_types.pending_record, page.records)
            if not page.next_lsn:
                break
            request.from_lsn = page.next_lsn
        return records

    def redrive(
        self, queue: str, *, limit: int | None = None, timeout: float | None = None
    ) -> RedriveResult:
        """Gives a queue's rejected records and dead letters a fresh start. It may be repeated."""
        if limit == 0:
            raise InvalidArgumentError("limit must be at least 1, or None for no limit")
        _checks.name("queue", queue)
        response = self._change(
            pb.RedriveRequest, pb.RedriveResponse, timeout, queue=queue, limit=limit
        )
        return copy_fields(RedriveResult, response)

    def _request(self, kind: type[_M], **fields: object) -> _M:
        return _messages.make(kind, log=self.name, log_id=self.log_id, **fields)

    def _ask(
        self, kind: type[Message], response: type[_M], timeout: float | None, **fields: object
    ) -> _M:
        deadline = self._connector.deadline(timeout)
        request = self._request(kind, **fields)
        return self._connector.call(request, response, deadline, changes=False)

    def _change(
        self, kind: type[Message], response: type[_M], timeout: float | None, **fields: object
    ) -> _M:
        deadline = self._connector.deadline(timeout)
        request = self._request(kind, **fields)
        return self._connector.call(request, response, deadline, changes=True)
