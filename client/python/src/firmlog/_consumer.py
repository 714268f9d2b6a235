"""Handles a log's records from a cursor on, as "Consuming" in docs/writing-a-client.md says."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from firmlog import _checks, _errors, _outputs
from firmlog._checks import Checked
from firmlog._errors import FirmlogError, Outcome
from firmlog._outputs import Handled, Outputs
from firmlog._reader import Reader
from firmlog._types import Record
from firmlog.v1 import firmlog_pb2 as pb

if TYPE_CHECKING:
    from firmlog._log import Log

_MAX_LOGS = _outputs.MAX_COMMIT_PARTS - 1  # The cursor is a part too.
_COMMIT_SECONDS = 1.0
_RETRY_SECONDS = 0.1
_PASSING = (
    _errors.UnavailableError,
    _errors.DeadlineExceededError,
    _errors.SequenceExpiredError,
    *_errors.GROUP_REFUSALS,
)


class Consumption:
    """All of a consumer but its loop. Only advance() and end() wait.

    It is for one thread at a time, except for cancel(). A record and its outputs are
    noted in one step, and forgotten in one, so an interrupt cannot part them.
    """

    def __init__(self, log: Log, cursor: str, until_caught_up: bool) -> None:
        self._client = log._client
        self._cursor = _checks.name("cursor", cursor)
        # A reader keeps it at where to resume, with the log's id.
        self._request = log._request(pb.ReadRequest, cursor=cursor, follow=not until_caught_up)
        self._reader = self._new_reader()
        self._unhandled: deque[Record] = deque()
        self._handled: list[Handled] = []
        self._count = self._size = 0  # Of the outputs since the last commit.
        self._position = 0  # The cursor's, or 0 while there is none.
        self._in_doubt = False  # An attempt at the next commit may have landed.
        self._begun = self._cancelled = False
        # A task that is cancelled twice ends while its advance() may still be committing.
        self._committing = threading.Lock()

    def _new_reader(self) -> Reader:
        return Reader(self._client, self._client._connector, self._request)

    def begin(self) -> None:
        if self._begun:
            raise RuntimeError("a consumer runs only once")
        self._begun = True

    def cancel(self) -> None:
        self._cancelled = True
        self._reader.cancel()

    def advance(self) -> bool:
        """Commits what was handled, and waits for records. False means that there are no more."""
        with self._committing:
            self._commit()
        while not self._unhandled and not self._cancelled:
            from_cursor = self._request.HasField("cursor")
            try:
                response = self._reader.next_batch()
            except FirmlogError as error:
                if isinstance(error, _errors.CursorNotFoundError):
                    self._request.ClearField("cursor")
                elif isinstance(error, _PASSING):
                    time.sleep(_RETRY_SECONDS)
                elif not self._cancelled:
                    raise
                self._reader = self._new_reader()
                continue
            if response is None:
                return False
            if from_cursor:  # The first response has no records.
                self._position = response.next_lsn
            self._unhandled += response.records
        return not self._cancelled

    def records(self) -> Iterator[Record]:
        """Yields those to handle before the next commit."""
        self._count = self._size = 0
        due = time.monotonic() + _COMMIT_SECONDS
        while self._unhandled and not self._cancelled:
            yield self._unhandled.popleft()
            if not _outputs.fits(self._count, self._size) or time.monotonic() >= due:
                return

    def note(self, record: Record, outputs: Outputs) -> None:
        handled = _outputs.gather(record, outputs, _MAX_LOGS)
        self._handled.append(handled)
        self._count += handled.count
        self._size += handled.size

    def end(self) -> None:
        self._reader.cancel()
        with self._committing:
            self._commit()

    def _commit(self) -> None:
        while self._handled:
            commit, inputs = self._next_commit()
            position = self._handled[inputs - 1].next_lsn
            try:
                self._land(commit, position)
            except FirmlogError:
                self._handled.clear()  # So that end() does not try again.
                raise
            self._position, self._in_doubt = position, False
            del self._handled[:inputs]

    def _next_commit(self) -> tuple[bytes, int]:
        """Takes as many inputs as fit, and says how many. It gives the same until that lands."""
        outputs: dict[str, list[Checked]] = {}
        inputs = count = size = 0
        for handled in self._handled:
            count += handled.count
            size += handled.size
            logs = len(outputs) + sum(log not in outputs for log in handled.outputs)
            if logs > _MAX_LOGS or not _outputs.fits(count, size):
                break
            for log, records in handled.outputs.items():
                outputs.setdefault(log, []).extend(records)
            inputs += 1
        commit = pb.Commit()
        _outputs.fill_commit(commit, outputs)
        commit.cursors.add(
            log=self._request.log,
            log_id=self._request.log_id,
            cursor=self._cursor,
            next_lsn=self._handled[inputs - 1].next_lsn,
            expected_next_lsn=self._position,
        )
        return commit.SerializeToString(), inputs

    def _land(self, commit: bytes, position: int) -> None:
        while True:
            # An interrupt leaves this attempt under way.
            in_doubt, self._in_doubt = self._in_doubt, True
            try:
                self._client._pipeline.append(self._client._new_commit(commit, None))
            except FirmlogError as error:
                if (
                    in_doubt
                    and isinstance(error, _errors.ConflictError)
                    and error.actual == position
                ):
                    return
                self._in_doubt = in_doubt or error.outcome is Outcome.UNKNOWN
                if self._cancelled or not isinstance(error, _PASSING):
                    outcome = Outcome.UNKNOWN if self._in_doubt else Outcome.NOT_WRITTEN
                    raise _errors.with_outcome(error, outcome) from None
                time.sleep(_RETRY_SECONDS)
            else:
                return


class Consumer:
    """Handles each record of a log in turn, and moves a cursor; see Log.consumer()."""

    def __init__(self, consumption: Consumption, handler: Callable[[Record], Outputs]) -> None:
        self._consumption = consumption
        self._handler = handler

    def run(self) -> None:
        """Calls the handler on this thread, through restarts and fail-overs. It runs once.

        What was handled is committed before it returns, and before it raises the
        handler's exception or KeyboardInterrupt.

        Raises:
            ConflictError: Another copy of the consumer has moved the cursor.
            FirmlogError: A read or a commit failed for good.
        """
        work = self._consumption
        work.begin()
        try:
            while work.advance():
                for record in work.records():
                    work.note(record, self._handler(record))
        except (KeyboardInterrupt, SystemExit):
            work.cancel()
            raise
        finally:
            work.end()

    def cancel(self) -> None:
        """Has run() commit, within the client's timeout, and return. For any thread."""
        self._consumption.cancel()
