"""What a worker's handler is given, and how its end becomes a settlement."""

from __future__ import annotations

import dataclasses
import logging
import threading

from firmlog import _checks, _outputs
from firmlog._outputs import Outputs
from firmlog._types import Record
from firmlog.v1 import firmlog_pb2 as pb

_MAX_ERROR_BYTES = 256
_MAX_DELAY_SECONDS = 86400


@dataclasses.dataclass(frozen=True, eq=False)
class Delivery:
    """A record that this worker holds.

    Attributes:
        record: The record.
        attempt: Which attempt this is, from 1.
        lease_lost: Set once nothing that the handler returns will count, as when the
            record has gone to another worker. In asyncio its task is cancelled too.
    """

    record: Record
    attempt: int
    lease_lost: threading.Event = dataclasses.field(default_factory=threading.Event, repr=False)


class Retry(Exception):  # noqa: N818
    """Raised by a handler: the attempt has failed, and the record is to come again.

    Attributes:
        delay: Seconds to wait, up to a day, in place of the queue's back-off.
    """

    delay: float | None

    def __init__(self, reason: str = "", *, delay: float | None = None) -> None:
        super().__init__(reason)
        self.delay = None if delay is None else _checks.seconds("delay", delay)


class Release(Exception):  # noqa: N818
    """Raised by a handler: the record was not tried. It comes again at once, at no attempt."""


class Reject(Exception):  # noqa: N818
    """Raised by a handler, with the reason: the record can never succeed."""


def failed(verdict: pb.Verdict, reason: str) -> pb.Settlement:
    start = reason[:_MAX_ERROR_BYTES].encode(errors="backslashreplace")[:_MAX_ERROR_BYTES]
    # The daemon would cut within a character.
    return pb.Settlement(verdict=verdict, error=start.decode(errors="ignore").encode())


def released() -> pb.Settlement:
    return pb.Settlement(verdict=pb.VERDICT_RELEASE)


def returned(delivery: Delivery, outputs: Outputs) -> pb.Settlement:
    """Raises if the outputs are malformed, or break a limit."""
    settlement = pb.Settlement(verdict=pb.VERDICT_DONE)
    handled = _outputs.gather(delivery.record, outputs, _outputs.MAX_COMMIT_PARTS)
    _outputs.fill_commit(settlement.commit, handled.outputs)
    return settlement


def raised(delivery: Delivery, error: BaseException) -> pb.Settlement:
    if isinstance(error, Release | KeyboardInterrupt):
        return released()
    try:
        text = str(error)
    except Exception:
        text = ""
    if isinstance(error, Reject):
        return failed(pb.VERDICT_REJECT, text)
    if isinstance(error, Retry):
        settlement = failed(pb.VERDICT_RETRY, text)
        if error.delay is not None:
            settlement.delay_millis = round(min(error.delay, _MAX_DELAY_SECONDS) * 1000)
        return settlement
    if isinstance(error, Exception):
        # The queue keeps too little for a traceback.
        message = "the handler failed on LSN %d, at attempt %d"
        logger = logging.getLogger("firmlog")
        logger.warning(message, delivery.record.lsn, delivery.attempt, exc_info=error)
    kind = type(error).__name__
    return failed(pb.VERDICT_RETRY, f"{kind}: {text}" if text else kind)
