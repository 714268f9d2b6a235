"""The blocking ways to append, which a log and a writer share."""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterable, Sized
from typing import TYPE_CHECKING, Any

from firmlog import _checks, _errors, _queue
from firmlog._batch import Call, Conditions, Lane
from firmlog._errors import FirmlogError
from firmlog._pipeline import Pipeline
from firmlog._types import (
    AppendResult,
    Data,
    Headers,
    NewRecord,
    ProducerInfo,
    Record,
    WriterProgress,
)

if TYPE_CHECKING:
    from firmlog._client import Client

_UNCONDITIONAL: Conditions = (0, 0, None)


class AppendFuture:
    """The answer to an append that is under way. Dropping it does not stop the append."""

    __slots__ = ("_call", "_pipeline")

    def __init__(self, pipeline: Pipeline, call: Call) -> None:
        self._pipeline = pipeline
        self._call = call

    def done(self) -> bool:
        """Says whether the answer has come."""
        return self._call.done

    def result(self, timeout: float | None = None) -> AppendResult:
        """Waits for the answer, which comes by the append's deadline at the latest.

        Raises:
            FirmlogError: The append failed.
            TimeoutError: `timeout` seconds passed first. The append goes on.
        """
        call = self._call
        if not call.done:
            self._pipeline.check_may_wait()
            if not call.wait(None if timeout is None else _checks.seconds("timeout", timeout)):
                raise TimeoutError("the append is still under way")
        return call.result()

    def add_done_callback(self, callback: Callable[[AppendFuture], object]) -> None:
        """Calls back once it is done, usually on the client's thread: do not block there."""
        self._call.when_done(lambda: callback(self))


class Appender(abc.ABC):
    """Appends to one log. Thread-safe."""

    def __init__(self, client: Client, fence_token: int) -> None:
        self._client = client  # It closes once nothing refers to it.
        self._connector = client._connector
        self._pipeline = client._pipeline
        self._fence_token = fence_token

    @abc.abstractmethod
    def _known_lane(self) -> Lane | None:
        """Returns the lane, if that takes no waiting."""

    @abc.abstractmethod
    def _find_lane(self, deadline: float) -> Lane: ...

    @abc.abstractmethod
    def _on_rejected(self, error: BaseException, count: int) -> None:
        """Is told of a call that failed before it was accepted."""

    def append(
        self,
        body: Data,
        *,
        key: Data = b"",
        headers: Headers = (),
        expected_next_lsn: int = 0,
        expected_key_lsn: int | None = None,
        fence_token: int = 0,
        timeout: float | None = None,
    ) -> AppendResult:
        """Appends one record, and returns once it is durable.

        Args:
            body: Stored as it is; a str as UTF-8.
            key: At most 256 bytes. Empty means no key.
            headers: A mapping, or pairs if a name repeats.
            expected_next_lsn: If not 0, the LSN that the record must get.
            expected_key_lsn: The LSN of the key's last record; 0 if it must be new.
            fence_token: The log's token. A writer uses its own where this is 0.
            timeout: Seconds for the call, retries included, if not the client's.
        """
        conditions = fence_token, expected_next_lsn, expected_key_lsn
        return self._append(_checks.record, (body, key, headers), conditions, timeout)

    def append_batch(
        self,
        records: Iterable[Data | NewRecord | Record],
        *,
        expected_next_lsn: int = 0,
        expected_key_lsn: int | None = None,
        fence_token: int = 0,
        timeout: float | None = None,
    ) -> AppendResult:
        """Stores all the records, with consecutive LSNs, or none. See append()."""
        conditions = fence_token, expected_next_lsn, expected_key_lsn
        return self._append(_checks.batch, (records,), conditions, timeout)

    def submit(
        self,
        body: Data,
        *,
        key: Data = b"",
        headers: Headers = (),
        expected_next_lsn: int = 0,
        expected_key_lsn: int | None = None,
        fence_token: int = 0,
        timeout: float | None = None,
    ) -> AppendFuture:
        """Starts an append(), or raises if the client does not accept it.

        It waits only on the log's first use, and while the client's buffer is full.
        """
        conditions = fence_token, expected_next_lsn, expected_key_lsn
        return self._submit(_checks.record, (body, key, headers), conditions, timeout)

    def submit_batch(
        self,
        records: Iterable[Data | NewRecord | Record],
        *,
        expected_next_lsn: int = 0,
        expected_key_lsn: int | None = None,
        fence_token: int = 0,
        timeout: float | None = None,
    ) -> AppendFuture:
        """Starts an append_batch(). See submit()."""
        conditions = fence_token, expected_next_lsn, expected_key_lsn
        return self._submit(_checks.batch, (records,), conditions, timeout)

    def _check_conditions(self, conditions: Conditions) -> Conditions:
        if conditions == _UNCONDITIONAL:
            return self._fence_token, 0, None
        token, next_lsn, key_lsn = conditions
        return (
            _checks.unsigned("fence_token", token) or self._fence_token,
            _checks.unsigned("expected_next_lsn", next_lsn),
            None if key_lsn is None else _checks.unsigned("expected_key_lsn", key_lsn),
        )

    def _new_call(
        self, payload: _checks.Payload, conditions: Conditions, timeout: float | None
    ) -> Call:
        conditions = self._check_conditions(conditions)
        deadline = self._connector.deadline(timeout)
        return Call(self._known_lane() or self._find_lane(deadline), payload, conditions, deadline)

    def _append(
        self,
        check: Callable[..., _checks.Payload],
        given: tuple[Any, ...],
        conditions: Conditions,
        timeout: float | None,
    ) -> AppendResult:
        call = None
        try:
            call = self._new_call(check(*given), conditions, timeout)
            if result := self._pipeline.append_alone(call):
                return result
            if not call.accepted:
                self._pipeline.check_may_wait()
                self._pipeline.submit(call)
        except BaseException as error:
            self._on_failure(error, call, given)
            raise
        call.wait()
        return call.result()

    def _submit(
        self,
        check: Callable[..., _checks.Payload],
        given: tuple[Any, ...],
        conditions: Conditions,
        timeout: float | None,
    ) -> AppendFuture:
        call = None
        try:
            call = self._new_call(check(*given), conditions, timeout)
            call.unseen = True
            self._pipeline.submit(call)
        except BaseException as error:
            self._on_failure(error, call, given)
            raise
        return AppendFuture(self._pipeline, call)

    def _on_failure(self, error: BaseException, call: Call | None, given: tuple[Any, ...]) -> None:
        if not call:
            is_batch = len(given) == 1 and isinstance(given[0], Sized)
            self._on_rejected(error, len(given[0]) if is_batch else 1)
        elif not call.accepted:
            self._on_rejected(error, call.count)


class Writer(Appender):
    """Ordered appends to one log; see Log.writer().

    They commit in the order of the calls, and none commits after one that failed
    for any reason: the rest raise AbortedError. Leaving a `with` block flushes.

    Attributes:
        log_id: The id of its log.
        start: Where a named producer stood when the writer was opened.
    """

    log_id: int
    start: ProducerInfo

    def __init__(self, client: Client, lane: Lane, fence_token: int, start: ProducerInfo) -> None:
        super().__init__(client, fence_token)
        self._lane = lane
        self._rejection: FirmlogError | None = None
        self.log_id = lane.log_id
        self.start = start

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._pipeline.check_may_wait()
        self._pipeline.barrier(self._lane).wait()
        self._finish_block(kind)

    def flush(self) -> None:
        """Waits for all its appends so far. Raises the failure that stopped it, if any."""
        self._pipeline.check_may_wait()
        self._pipeline.barrier(self._lane).wait()
        self._raise_failure()

    @property
    def progress(self) -> WriterProgress:
        """How many of its records are durable, unknown, not written and pending."""
        lane = self._lane
        counts = lane.durable, lane.unknown, lane.not_written
        return WriterProgress(*counts, lane.submitted - sum(counts), lane.last_lsn, lane.failure)

    def _finish_block(self, raised: type[BaseException] | None) -> None:
        if raised is None:
            self._raise_failure()
        elif issubclass(raised, FirmlogError):
            self._lane.failure_seen = self._lane.failure is not None

    def _raise_failure(self) -> None:
        if failure := self._lane.failure or self._rejection:
            self._lane.failure_seen = True
            raise _errors.duplicate(failure)

    def _known_lane(self) -> Lane:
        if failure := self._lane.failure or self._rejection:
            raise _queue.aborted(failure)
        return self._lane

    def _find_lane(self, deadline: float) -> Lane:
        return self._known_lane()

    def _on_rejected(self, error: BaseException, count: int) -> None:
        if isinstance(error, FirmlogError):
            failure = _errors.duplicate(error)
        elif isinstance(error, Exception):
            failure = _errors.InvalidArgumentError(str(error))
        else:
            failure = _errors.CancelledError("the append was interrupted")
        self._rejection = self._rejection or failure
        call = Call(self._lane, ([], 0), _UNCONDITIONAL, 0.0)
        call.count = count
        self._pipeline.reject(call, failure)
