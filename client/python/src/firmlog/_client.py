"""The blocking client. firmlog.proto describes each call."""

from __future__ import annotations

import functools
import math
import time
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING

from firmlog import _address, _checks, _errors, _messages, _types
from firmlog._batch import Batch, Transport
from firmlog._connector import Connector, Settings
from firmlog._errors import PERMANENT, FirmlogError
from firmlog._log import Log
from firmlog._pipeline import Pipeline, open_transport
from firmlog._queue_types import QueueInfo
from firmlog._types import (
    Append,
    AppendResult,
    CursorMove,
    LogInfo,
    ServerInfo,
    Tls,
    copy_fields,
)
from firmlog.v1 import firmlog_pb2 as pb

if TYPE_CHECKING:
    from firmlog._handler import LogHandler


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

    def list_queues(self, *, timeout: float | None = None) -> list[QueueInfo]:
        """Returns the queues of every log that it may read, in order of log and name."""
        return Log(self, "", 0).list_queues(timeout=timeout)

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
        """Refuses new appends, flushes, and cancels readers, workers and other calls.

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
