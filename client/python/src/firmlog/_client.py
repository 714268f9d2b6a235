"""The blocking client. firmlog.proto describes each call."""

from __future__ import annotations

import functools
import math
import time
import weakref
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, TypeVar

from google.protobuf.message import Message

from firmlog import _address, _checks, _errors, _messages, _types
from firmlog._append import Appender, Writer
from firmlog._batch import Batch, Transport, WriterState
from firmlog._connector import Connector, Settings
from firmlog._consumer import Consumer, Consumption, Outputs
from firmlog._errors import PERMANENT, FirmlogError, InvalidArgumentError, LogExistsError
from firmlog._pipeline import Pipeline, open_transport
from firmlog._reader import Reader
from firmlog._types import (
    Append,
    AppendResult,
    Cursor,
    CursorMove,
    Data,
    FenceResult,
    LatestRecord,
    LogInfo,
    LogSettings,
    ProducerInfo,
    Record,
    ServerInfo,
    Tls,
    TrimResult,
    WhenFull,
    copy_fields,
)
from firmlog.v1 import firmlog_pb2 as pb

if TYPE_CHECKING:
    from firmlog._handler import LogHandler

_M = TypeVar("_M", bound=Message)


def connect(
    address: str | None = None,
    *,
    timeout: float = 30.0,
    connect_wait: float = 0.0,
    max_buffered_bytes: int = 32 << 20,
    exactly_once: bool = True,
    spin: float = 0.0005,
    tls: Tls | None = None,
    token: str | None = None,
) -> Client:
    """Connects to a daemon. Times are in seconds.

    Args:
        address: HOST:PORT, unix:PATH, ring:PATH or a comma-separated list of
            them. The default is $FIRMLOG_SERVER, else 127.0.0.1:7420.
        timeout: For each call that has none of its own, retries included.
        connect_wait: How long to keep trying. With 0, each endpoint is tried once,
            and one that is silent gets until the timeout.
        max_buffered_bytes: Bounds unanswered appends. Past it, callers wait.
        exactly_once: If False, appends and commits that were in flight on a lost
            connection fail with an unknown outcome, unless they are a named writer's.
        spin: How long to poll the ring for an answer before sleeping.
        tls: Used for HOST:PORT endpoints.
        token: Sent with every gRPC call as "authorization: Bearer TOKEN".
    """
    settings = Settings(
        _address.parse(address),
        _checks.seconds("timeout", timeout),
        tls,
        token,
        max_buffered_bytes=_checks.unsigned("max_buffered_bytes", max_buffered_bytes),
        exactly_once=exactly_once,
        spin=_checks.seconds("spin", spin),
        flush_at_exit=True,
    )
    return open_client(settings, _checks.seconds("connect_wait", connect_wait))


def open_client(settings: Settings, connect_wait: float = 0.0) -> Client:
    connector = Connector(settings)
    try:
        pipeline = Pipeline(connector, _reach(connector, time.monotonic() + connect_wait))
    except BaseException:
        connector.close()
        raise
    return Client(connector, pipeline)


def _reach(connector: Connector, give_up: float) -> Transport:
    pauses = connector.route.pauses()
    deadline = max(give_up, connector.deadline(None))
    cause = None
    while True:
        try:
            return connector.try_endpoints(deadline, functools.partial(open_transport, connector))
        except PERMANENT:
            raise
        except FirmlogError as error:
            # An attempt that the deadline cut short says little.
            cause = error if not cause or time.monotonic() < deadline else cause
        left = (deadline if connector.is_connecting else give_up) - time.monotonic()
        if left <= 0:
            raise cause
        connector.pause(min(next(pauses), left), math.inf, cause)


class Client:
    """A connection to a daemon; see connect(). Thread-safe, and meant to be shared.

    Leaving a `with` block closes it. It does not survive fork().
    """

    def __init__(self, connector: Connector, pipeline: Pipeline) -> None:
        self._connector = connector
        self._pipeline = pipeline
        self._handlers: weakref.WeakSet[LogHandler] = weakref.WeakSet()
        # At exit the pipeline closes itself, after later atexit functions have run.
        weakref.finalize(self, pipeline.begin_close).atexit = False

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def log(self, name: str, log_id: int = 0) -> Log:
        """Returns a handle, without asking the daemon or creating anything.

        With a `log_id`, its calls raise LogReplacedError if the name has come to
        belong to another log.
        """
        return Log(self, _checks.name("log", name), _checks.unsigned("log_id", log_id))

    def get_info(self, *, timeout: float | None = None) -> ServerInfo:
        """Describes the daemon."""
        deadline = self._connector.deadline(timeout)
        request = pb.GetInfoRequest()
        info = self._connector.call(request, pb.GetInfoResponse, deadline, changes=False)
        refusal = _errors.from_proto(info.refusal) if info.HasField("refusal") else None
        return copy_fields(ServerInfo, info, refusal=refusal)

    def list_logs(self, prefix: str = "", *, timeout: float | None = None) -> list[LogInfo]:
        """Returns all the logs whose names start with `prefix`, in name order."""
        deadline = self._connector.deadline(timeout)
        request = pb.ListLogsRequest(prefix=prefix)
        logs: list[LogInfo] = []
        while True:
            page = self._connector.call(request, pb.ListLogsResponse, deadline, changes=False)
            logs += map(_types.log_info, page.logs)
            if not page.next_page_token:
                return logs
            request.page_token = page.next_page_token

    def commit(
        self,
        appends: Sequence[Append] = (),
        cursors: Sequence[CursorMove] = (),
        *,
        timeout: float | None = None,
    ) -> list[AppendResult]:
        """Appends to several logs and moves cursors: all of it, once, or none of it.

        There may be 256 parts, one for each log or cursor, with as many records and
        bytes between them as one batch may have. Returns a result for each append.
        """
        batch = self._new_commit(_messages.commit(appends, cursors), timeout)
        results: list[AppendResult] = self._pipeline.append(batch)
        return results

    def flush(self) -> None:
        """Waits for the answers to all appends so far, those of writers included.

        Raises:
            FirmlogError: The first failure since the last flush of a submitted
                append whose result nobody has asked for.
        """
        self._pipeline.check_may_wait()
        self._flush_handlers(math.inf)
        self._pipeline.barrier(None).wait()
        self._pipeline.raise_unseen_failure()

    def close(self, timeout: float | None = None) -> None:
        """Refuses new appends, flushes, and cancels readers and other calls.

        Appends still unanswered after `timeout` fail with CancelledError.
        """
        self._begin_close(timeout)
        self._pipeline.check_may_wait()
        self._flush_handlers(math.inf if timeout is None else timeout)
        self._pipeline.closed.wait()
        self._pipeline.raise_unseen_failure()

    def _flush_handlers(self, timeout: float) -> None:
        for handler in list(self._handlers):
            handler._flush(timeout)

    def _begin_close(self, timeout: float | None) -> None:
        deadline = math.inf if timeout is None else self._connector.deadline(timeout)
        self._pipeline.begin_close(deadline)

    def _new_commit(self, commit: bytes, timeout: float | None) -> Batch:
        deadline = self._connector.deadline(timeout)
        return Batch("", 0, None, [], len(commit), 0, _checks.UNCONDITIONAL, deadline, commit)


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
        """Deletes the log with its records, keys, producers and cursors."""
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
    ) -> Reader:
        """Returns a reader, which starts when it is first asked for something.

        Give at most one place to start; the default is the oldest record. A time
        is a datetime with a time zone, or nanoseconds since 1970.

        Args:
            from_lsn: Starts at this LSN.
            since: Starts at the first record of this time or later.
            last: Starts this many records before the end.
            cursor: Starts at this cursor, which reading does not move.
            until: Ends before the first record of this time or later.
            limit: Ends after this many records; at least 1.
            key: Yields only the records with this key.
            follow: Waits for new records, in place of ending, until `until` has passed.
            allow_stale: Lets any member of a group answer, with committed records
                that may lag the leader's.
        """
        if sum(start is not None for start in (from_lsn, since, last, cursor)) > 1:
            raise InvalidArgumentError("give only one of from_lsn, since, last and cursor")
        if limit == 0:
            raise InvalidArgumentError("limit must be at least 1, or None for no limit")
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
