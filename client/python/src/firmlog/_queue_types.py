"""The values that the calls on queues take and return. firmlog.proto describes each field."""

from __future__ import annotations

import dataclasses
from typing import Literal, TypeAlias

from firmlog._types import copy_fields
from firmlog.v1 import firmlog_pb2 as pb

PendingState: TypeAlias = Literal["leased", "retrying", "rejected"]

_STATE_NAMES: dict[int, PendingState] = {
    pb.PENDING_STATE_LEASED: "leased",
    pb.PENDING_STATE_RETRYING: "retrying",
    pb.PENDING_STATE_REJECTED: "rejected",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class QueueSettings:
    """A queue's settings. None keeps a value, or its default; a QueueInfo has them all."""

    order_by_key: bool | None = None
    lease_millis: int | None = None
    max_lease_millis: int | None = None
    backoff_millis: int | None = None
    max_backoff_millis: int | None = None
    dead_letter_log: str | None = None
    max_attempts: int | None = None
    max_pending: int | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class QueueInfo:
    """A queue at one moment. `backlog` counts the records that are neither done nor dead."""

    log: str
    log_id: int
    name: str
    id: int
    settings: QueueSettings
    floor_lsn: int
    backlog: int
    oldest_age_nanos: int
    leased: int
    retrying: int
    rejected: int
    workers: int
    done: int
    retries: int
    dead: int
    lost: int
    problem: str


@dataclasses.dataclass(frozen=True, kw_only=True)
class PendingRecord:
    """A record that was handed out, and is not finished."""

    lsn: int
    # A value from a newer daemon, with no name here, is its number.
    state: PendingState | int
    attempts: int
    worker: str
    due_in_nanos: int
    error: bytes
    key: bytes


@dataclasses.dataclass(frozen=True)
class RedriveResult:
    """How many records were redriven, and whether `max_pending` kept others out."""

    redriven: int
    queue_is_full: bool


def queue_info(queue: pb.Queue) -> QueueInfo:
    return copy_fields(QueueInfo, queue, settings=copy_fields(QueueSettings, queue.settings))


def pending_record(record: pb.PendingRecord) -> PendingRecord:
    return copy_fields(PendingRecord, record, state=_STATE_NAMES.get(record.state, record.state))
