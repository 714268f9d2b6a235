"""Typed failures: one class for each firmlog.v1.Reason."""

from __future__ import annotations

import enum
import re
from typing import ClassVar

from firmlog.v1 import firmlog_pb2 as pb


class Outcome(enum.Enum):
    """Whether a failed call changed anything."""

    NOT_WRITTEN = "not_written"
    UNKNOWN = "unknown"


class FirmlogError(Exception):
    """A failed call. The subclass is the reason; firmlog.proto describes each.

    Attributes:
        outcome: Whether the call may have taken effect.
        actual: What the daemon found, such as the real LSN in a conflict.
        actual_end: The end of a damaged range.
        leader: With NotLeaderError, the leader's address if it is known.
    """

    reason: ClassVar[str] = "unspecified"
    message: str
    outcome: Outcome
    actual: int
    actual_end: int
    leader: str

    def __init__(
        self,
        message: str,
        outcome: Outcome = Outcome.NOT_WRITTEN,
        actual: int = 0,
        actual_end: int = 0,
        leader: str = "",
    ) -> None:
        super().__init__(message)
        self.message = message
        self.outcome = outcome
        self.actual = actual
        self.actual_end = actual_end
        self.leader = leader

    def __str__(self) -> str:
        if self.outcome is Outcome.UNKNOWN:
            return f"{self.message} (the call may have taken effect)"
        return self.message


class InvalidArgumentError(FirmlogError, ValueError):
    """A bad name, an empty batch or another malformed request."""

    reason = "invalid_argument"


class TooLargeError(FirmlogError, ValueError):
    """A record, key, header or batch is over its limit."""

    reason = "too_large"


class LogNotFoundError(FirmlogError):
    """No log has that name."""

    reason = "log_not_found"


class LogExistsError(FirmlogError):
    """`actual` is the existing log's id."""

    reason = "log_exists"


class LogReplacedError(FirmlogError):
    """The log was deleted and created again. `actual` is the new id."""

    reason = "log_replaced"


class ConflictError(FirmlogError):
    """An expected LSN or cursor position was wrong. `actual` is the real one."""

    reason = "conflict"


class FencedError(FirmlogError):
    """The fence token was wrong. `actual` is the current one."""

    reason = "fenced"


class SequenceGapError(FirmlogError):
    """The sequence is ahead of the producer, whose next one is `actual`."""

    reason = "sequence_gap"


class SequenceExpiredError(FirmlogError):
    """The sequence is older than the producer's last 64 batches."""

    reason = "sequence_expired"


class SequenceReusedError(FirmlogError):
    """The sequence was used for other content."""

    reason = "sequence_reused"


class AbortedError(FirmlogError):
    """An earlier append of the same writer failed."""

    reason = "aborted"


class TrimmedError(FirmlogError):
    """The position was trimmed. `actual` is the oldest LSN."""

    reason = "trimmed"


class OutOfRangeError(FirmlogError):
    """The position is past the log's end. `actual` is its next LSN."""

    reason = "out_of_range"


class CursorNotFoundError(FirmlogError):
    """The log has no cursor of that name."""

    reason = "cursor_not_found"


class ProtectedError(FirmlogError):
    """The log is protected."""

    reason = "protected"


class QuotaExceededError(FirmlogError):
    """The log is at `max_bytes`."""

    reason = "quota_exceeded"


class DiskFullError(FirmlogError):
    """The daemon's disk is full."""

    reason = "disk_full"


class LimitReachedError(FirmlogError):
    """Too many logs, keys, producers, cursors, queues or clients. `actual` is the limit."""

    reason = "limit_reached"


class CorruptError(FirmlogError):
    """The records from `actual` up to `actual_end` are damaged."""

    reason = "corrupt"


class UnavailableError(FirmlogError):
    """The daemon is stopping, has failed or cannot be reached."""

    reason = "unavailable"


class PermissionDeniedError(FirmlogError):
    """The caller may not do this."""

    reason = "permission_denied"


class DeadlineExceededError(FirmlogError):
    """The call's time ran out."""

    reason = "deadline_exceeded"


class CancelledError(FirmlogError):
    """The reader was cancelled, or the client closed."""

    reason = "cancelled"


class NotLeaderError(FirmlogError):
    """The daemon does not lead its group, and the client reached none that does."""

    reason = "not_leader"


class TooFewReplicasError(FirmlogError):
    """Too few of the group's members are in sync to commit anything."""

    reason = "too_few_replicas"


class QueueNotFoundError(FirmlogError):
    """The log has no queue of that name, or it has been deleted."""

    reason = "queue_not_found"


class QueueExistsError(FirmlogError):
    """`actual` is the existing queue's id."""

    reason = "queue_exists"


class LeaseLostError(FirmlogError):
    """The worker no longer holds the record. A handler learns of it by Delivery.lease_lost."""

    reason = "lease_lost"


_CLASSES: dict[int, type[FirmlogError]] = {
    pb.Reason.Value(f"REASON_{kind.reason.upper()}"): kind for kind in FirmlogError.__subclasses__()
}

# Failures to connect that trying again cannot cure.
PERMANENT = (PermissionDeniedError, InvalidArgumentError)
# A member of a group cannot serve just now.
GROUP_REFUSALS = (NotLeaderError, TooFewReplicasError)
# The last is that of a caller that was interrupted on a borrowed session.
_SESSION_ENDS = (UnavailableError, *GROUP_REFUSALS, CancelledError)
# What a daemon that knows no numbered batches says to one, over gRPC and on a ring.
_OLD_DAEMON = re.compile(
    "the batch has field 1[0-5], which this daemon does not know"
    "|malformed submission: unknown flags"
)
_TOO_OLD = "is too old for this client: upgrade it first"


def too_old(what: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"{what} {_TOO_OLD}")


def ends_session(refusal: FirmlogError) -> bool:
    """Any other refusal fails its batch alone."""
    return isinstance(refusal, _SESSION_ENDS) or refusal.message.endswith(_TOO_OLD)


def from_proto(error: pb.Error) -> FirmlogError:
    """A newer daemon may send an unknown reason."""
    outcome = Outcome.NOT_WRITTEN if error.outcome == pb.OUTCOME_NOT_WRITTEN else Outcome.UNKNOWN
    kind = _CLASSES.get(error.reason, FirmlogError)
    if kind is InvalidArgumentError and _OLD_DAEMON.match(error.message):
        return too_old("the daemon")
    return kind(error.message, outcome, error.actual, error.actual_end, error.leader)


def with_outcome(error: FirmlogError, outcome: Outcome) -> FirmlogError:
    return type(error)(error.message, outcome, error.actual, error.actual_end, error.leader)


def duplicate(error: FirmlogError) -> FirmlogError:
    """Returns a copy to raise, so that callers do not share one traceback."""
    return with_outcome(error, error.outcome)


def blame(earlier: FirmlogError | None, later: FirmlogError) -> FirmlogError:
    """Returns which of two failures in a row says best why a call is held up."""
    if isinstance(earlier, GROUP_REFUSALS) and not isinstance(later, GROUP_REFUSALS):
        return earlier  # It says more than a member that cannot be reached.
    # A redirect only leads back to the leader that lacks replicas.
    return earlier if isinstance(earlier, TooFewReplicasError) and later.leader else later


def aborted(failure: FirmlogError) -> AbortedError:
    return AbortedError(f"an earlier append of this writer failed: {failure.message}")


def daemon_gone(outcome: Outcome = Outcome.NOT_WRITTEN) -> UnavailableError:
    return UnavailableError("the daemon has gone", outcome)


def went_silent() -> UnavailableError:
    return UnavailableError("the daemon stopped answering", Outcome.UNKNOWN)


def timed_out(cause: FirmlogError | None) -> FirmlogError:
    """`cause` is what has held the call up."""
    if isinstance(cause, GROUP_REFUSALS):
        return with_outcome(cause, Outcome.NOT_WRITTEN)
    detail = f": {cause.message}" if cause else ""
    return DeadlineExceededError(f"no answer by the deadline{detail}")


def client_closed() -> CancelledError:
    return CancelledError("the client was closed")
