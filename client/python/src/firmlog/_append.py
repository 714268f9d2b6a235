"""The blocking ways to append, which a log and a writer share."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sized
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

from firmlog import _checks, _errors
from firmlog._batch import Batch, WriterState
from firmlog._checks import Conditions, Payload
from firmlog._errors import FirmlogError, Outcome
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
    from firmlog._log import Log

_T = TypeVar("_T")


class AppendFuture:
    """The answer to an append that is under way. Dropping it does not stop the append."""

    __slots__ = ("_batch", "_pipeline")

    def __init__(self, pipeline: Pipeline, batch: Batch) -> None:
        self._pipeline = pipeline
        self._batch = batch

    def done(self) -> bool:
        """Says whether the answer has come."""
        return self._batch.done

    def result(self, timeout: float | None = None) -> AppendResult:
        """Waits for the answer, which comes by the append's deadline at the latest.

        Raises:
            FirmlogError: The append failed.
            TimeoutError: `timeout` seconds passed first. The append goes on.
        """
        batch = self._batch
        if not batch.done:
            self._pipeline.check_may_wait()
            if not batch.wait(math.inf if timeout is None else _checks.seconds("timeout", timeout)):
                raise TimeoutError("the append is still under way")
        result: AppendResult = batch.result()
        return result

    def add_done_callback(self, callback: Callable[[AppendFuture], object]) -> None:
        """Calls back once it is done, usually on the client's thread: do not block there."""
        self._batch.when_done(lambda: callback(self))


class Appender:
    """Appends to one log. Thread-safe."""

    _state: WriterState | None = None

    def __init__(self, client: Client, log: str, log_id: int, fence_token: int) -> None:
        self._client = client  # It closes once nothing refers to it.
        self._connector = client._connector
        self._pipeline = client._pipeline
        self._append: Callable[[Batch], AppendResult] = client._pipeline.append
        self._log = log
        self._log_id = log_id
        self._fence_token = fence_token

    def append(
        self,
        body: Data,
        *,
        key: Data = b"",
        headers: Headers = (),
        writer_time: datetime | int | None = None,
        expected_next_lsn: int = 0,
        expected_key_lsn: int | None = None,
        fence_token: int = 0,
        timeout: float | None = None,
    ) -> AppendResult:
        """Appends one record, and returns once it is durable.

        Args:
            body: Stored as it is; a str as UTF-8.
            key: Empty means no key. With the rest of the record it has at most 1 MiB.
            headers: A mapping, or pairs if a name repeats.
            writer_time: Any time of your choice, such as when the event happened: a datetime
                with a time zone, or nanoseconds since 1970. Reads by time do not go by it.
            expected_next_lsn: If not 0, the LSN that the record must get.
            expected_key_lsn: The LSN of the key's last record; 0 if it must be new.
            fence_token: The log's token. A writer uses its own where this is 0.
            timeout: Seconds for the call, retries included, if not the client's.
        """
        conditions = fence_token, expected_next_lsn, expected_key_lsn
        given = body, key, headers, writer_time
        return self._start(self._append, _checks.record, given, conditions, timeout)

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
        return self._start(self._append, _checks.batch, (records,), conditions, timeout)

    def submit(
        self,
        body: Data,
        *,
        key: Data = b"",
        headers: Headers = (),
        writer_time: datetime | int | None = None,
        expected_next_lsn: int = 0,
        expected_key_lsn: int | None = None,
        fence_token: int = 0,
        timeout: float | None = None,
    ) -> AppendFuture:
        """Starts an append(), or raises if the client does not accept it.

        It waits only while the client's buffer is full.
        """
        conditions = fence_token, expected_next_lsn, expected_key_lsn
        given = body, key, headers, writer_time
        return self._start(self._submit, _checks.record, given, conditions, timeout)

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
        return self._start(self._submit, _checks.batch, (records,), conditions, timeout)

    def _new_batch(self, payload: Payload, conditions: Conditions, timeout: float | None) -> Batch:
        if conditions != _checks.UNCONDITIONAL or self._fence_token:
            token, next_lsn, key_lsn = _checks.conditions(*conditions)
            conditions = token or self._fence_token, next_lsn, key_lsn
        records, size = payload
        deadline = self._connector.deadline(timeout)
        return Batch(
            self._log, self._log_id, self._state, records, size, len(records), conditions, deadline
        )

    def _start(
        self,
        then: Callable[[Batch], _T],
        check: Callable[..., Payload],
        given: tuple[Any, ...],
        conditions: Conditions,
        timeout: float | None,
    ) -> _T:
        batch = None
        try:
            batch = self._new_batch(check(*given), conditions, timeout)
            return then(batch)
        except BaseException as error:
            self._on_failure(error, batch, given)
            raise

    def _submit(self, batch: Batch) -> AppendFuture:
        batch.unseen = True
        self._pipeline.submit(batch)
        return AppendFuture(self._pipeline, batch)

    def _on_failure(
        self, error: BaseException, batch: Batch | None, given: tuple[Any, ...]
    ) -> None:
        """A call's failure affects no other, unless it is a writer's."""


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
    _state: WriterState

    def __init__(self, log: Log, state: WriterState, fence_token: int, start: ProducerInfo) -> None:
        super().__init__(log._client, log.name, log.log_id, fence_token)
        self.log_id = log.log_id
        self.start = start
        self._state = state
        self._first_sequence = state.next_sequence
        self._rejected = 0  # Records of calls that were not accepted.

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._pipeline.check_may_wait()
        self._pipeline.barrier(self._state).wait()
        self._conclude(kind)

    def flush(self) -> None:
        """Waits for all its appends so far. Raises the failure that stopped it, if any."""
        self.__exit__(None)

    @property
    def progress(self) -> WriterProgress:
        """How many of its records are durable, unknown, not written and pending."""
        state = self._state
        end = state.durable_below
        unknown, not_written = state.failed[Outcome.UNKNOWN], state.failed[Outcome.NOT_WRITTEN]
        pending = state.next_sequence - end - unknown - not_written
        counts = end - self._first_sequence, unknown, not_written + self._rejected, pending
        return WriterProgress(*counts, state.last_lsn, state.failure)

    def _conclude(self, raised: type[BaseException] | None) -> None:
        """Raises its failure, unless the `with` block has `raised` something."""
        failure = self._state.failure
        if failure and (raised is None or issubclass(raised, FirmlogError)):
            self._state.failure_seen = True
            if raised is None:
                raise _errors.duplicate(failure)

    def _on_failure(
        self, error: BaseException, batch: Batch | None, given: tuple[Any, ...]
    ) -> None:
        if batch and batch.accepted:
            return
        if isinstance(error, FirmlogError):
            failure = _errors.duplicate(error)
        elif isinstance(error, Exception):
            failure = _errors.InvalidArgumentError(str(error))
        else:
            failure = _errors.CancelledError("the append was interrupted")
        is_sized = len(given) == 1 and isinstance(given[0], Sized)
        count = batch.count if batch else len(given[0]) if is_sized else 1
        with self._pipeline._mutex:
            self._state.failure = self._state.failure or failure
            self._rejected += count
