"""The values that calls take and return. firmlog.proto describes each field."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta, timezone
from typing import Literal, TypeAlias, TypeVar, cast

from firmlog._errors import FirmlogError, InvalidArgumentError
from firmlog.v1 import firmlog_pb2 as pb

Data: TypeAlias = bytes | bytearray | memoryview | str
"""Bytes, or text to be stored as UTF-8."""
Headers: TypeAlias = Mapping[str, Data] | Iterable[tuple[str, Data]]
WhenFull: TypeAlias = Literal["drop_oldest", "refuse"]

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_T = TypeVar("_T")
_WHEN_FULL_NAMES: dict[int, WhenFull] = {
    pb.WHEN_FULL_UNSPECIFIED: "drop_oldest",
    pb.WHEN_FULL_DROP_OLDEST: "drop_oldest",
    pb.WHEN_FULL_REFUSE: "refuse",
}


# These five are not frozen, which would make each slower to build.
@dataclasses.dataclass(slots=True)
class NewRecord:
    """A record of a batch that needs more than a body. See Log.append()."""

    body: Data
    key: Data = b""
    headers: Headers = ()
    writer_time: datetime | int | None = None


@dataclasses.dataclass(slots=True)
class Record:
    """A stored record. It can be appended again as part of a batch."""

    body: bytes
    key: bytes
    headers: tuple[tuple[str, bytes], ...]
    lsn: int
    time_unix_nanos: int
    writer_time_unix_nanos: int | None = None

    @property
    def time(self) -> datetime:
        """When the daemon took it, in UTC, rounded down to a microsecond."""
        return _datetime(self.time_unix_nanos)

    @property
    def writer_time(self) -> datetime | None:
        """The time that its writer gave, if any, in the same form."""
        nanos = self.writer_time_unix_nanos
        return None if nanos is None else _datetime(nanos)


@dataclasses.dataclass(slots=True)
class AppendResult:
    """The call's records are durable from `first_lsn` to `last_lsn`, inclusive."""

    first_lsn: int
    last_lsn: int
    time_unix_nanos: int
    duplicate: bool
    log_id: int

    @property
    def lsn(self) -> int:
        """The LSN of a single record: the same as `last_lsn`."""
        return self.last_lsn


@dataclasses.dataclass(slots=True)
class Append:
    """A commit's batch for one log. See Log.append() and Client.log() for the conditions."""

    log: str
    records: Iterable[Data | NewRecord | Record]
    _: dataclasses.KW_ONLY
    log_id: int = 0
    fence_token: int = 0
    expected_next_lsn: int = 0
    expected_key_lsn: int | None = None


@dataclasses.dataclass(slots=True)
class CursorMove:
    """A commit's Log.set_cursor()."""

    log: str
    cursor: str
    next_lsn: int
    _: dataclasses.KW_ONLY
    log_id: int = 0
    fence_token: int = 0
    expected_next_lsn: int | None = None
    holds: bool | None = None


@dataclasses.dataclass(frozen=True)
class ReadBatch:
    """One response of the daemon. It may have no records; the first never has.

    A search reports its progress in the last two fields, even while it finds nothing.
    A reverse read resumes at `end_lsn`, which falls.
    """

    records: list[Record]
    next_lsn: int
    caught_up: bool
    log_id: int
    end_lsn: int = 0
    scanned_records: int = 0
    reached_unix_nanos: int | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class LogSettings:
    """A log's settings. The default keeps everything."""

    index_keys: bool = False
    max_age_seconds: int = 0
    max_bytes: int = 0
    # A value from a newer daemon, with no name here, is its number.
    when_full: WhenFull | int = "drop_oldest"
    trim_consumed: bool = False
    is_protected: bool = False
    forget_keys: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class LogInfo:
    """A log at one moment. It holds the LSNs from `first_lsn` up to `next_lsn`."""

    name: str
    id: int
    first_lsn: int
    next_lsn: int
    stored_bytes: int
    created_unix_nanos: int
    last_append_unix_nanos: int
    fence_token: int
    key_count: int
    settings: LogSettings
    held_by: str
    # Not 0 if a restore or a repair has rewound the log: its id and next LSN then.
    previous_id: int
    rewound_to_lsn: int
    # `stored_bytes` is before compression. These are on this daemon's disk, and in the bucket.
    disk_bytes: int = 0
    tiered_bytes: int = 0


@dataclasses.dataclass(frozen=True, kw_only=True)
class ServerInfo:
    """The daemon and its store."""

    version: str
    store_id: str
    medium: str
    survives: str
    journal_bytes: int
    journal_used_bytes: int
    log_count: int
    appended_batches: int
    appended_records: int
    barriers: int
    disk_full: bool
    role: str
    group: str
    format_level: int = 0
    member: str = ""
    # What an append sent to this daemon would get now, whatever its log.
    refusal: FirmlogError | None = None


@dataclasses.dataclass(frozen=True)
class FenceResult:
    """Nothing sent with an older token commits at or after `next_lsn`."""

    fence_token: int
    next_lsn: int


@dataclasses.dataclass(frozen=True)
class TrimResult:
    """The log's oldest LSN now, and the cursor that stopped the trim, if one did."""

    first_lsn: int
    held_by: str


@dataclasses.dataclass(frozen=True)
class ProducerInfo:
    """A producer's position. An unknown producer is at sequence 1."""

    next_sequence: int = 1
    last_lsn: int = 0
    checksum: int = 0


@dataclasses.dataclass(frozen=True)
class LatestRecord:
    """`lsn` is 0 for a new key. `record` is None for a new key or after a trim."""

    lsn: int
    record: Record | None


@dataclasses.dataclass(frozen=True)
class Cursor:
    """A reader's durable, named position in a log."""

    name: str
    next_lsn: int
    holds: bool
    lag: int


@dataclasses.dataclass(frozen=True)
class WriterProgress:
    """Counts of a writer's records, and the failure that stopped it, if one has.

    In the order of their appends, the durable records come first, then those
    whose outcome is unknown, then those not written. It is exact after a flush.
    """

    durable: int
    unknown: int
    not_written: int
    pending: int
    last_lsn: int
    failure: FirmlogError | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tls:
    """TLS for HOST:PORT addresses. The files are in PEM form.

    Attributes:
        ca_file: The authorities to trust, if not the system's.
        cert_file: The client's own certificate; needs `key_file`.
        server_name: The name in the daemon's certificate, if not the address's.
    """

    ca_file: str | os.PathLike[str] | None = None
    cert_file: str | os.PathLike[str] | None = None
    key_file: str | os.PathLike[str] | None = None
    server_name: str | None = None


def copy_fields(kind: type[_T], message: object, **given: object) -> _T:
    """Makes a dataclass from the message's fields of the same names."""
    return kind(**({name: getattr(message, name) for name in kind.__annotations__} | given))


def log_info(log: pb.Log) -> LogInfo:
    when_full = _WHEN_FULL_NAMES.get(log.settings.when_full, log.settings.when_full)
    settings = copy_fields(LogSettings, log.settings, when_full=when_full)
    return copy_fields(LogInfo, log, settings=settings)


def record(stored: pb.Record) -> Record:
    headers = tuple([(h.name, h.value) for h in stored.headers]) if stored.headers else ()
    written = stored.writer_time_unix_nanos if stored.HasField("writer_time_unix_nanos") else None
    return Record(stored.body, stored.key, headers, stored.lsn, stored.time_unix_nanos, written)


def when_full_value(name: WhenFull | int | None) -> pb.WhenFull:
    if isinstance(name, int) and name not in _WHEN_FULL_NAMES:
        return cast(pb.WhenFull, name)  # The daemon judges it.
    values: dict[object, pb.WhenFull] = {
        None: pb.WHEN_FULL_UNSPECIFIED,
        "drop_oldest": pb.WHEN_FULL_DROP_OLDEST,
        "refuse": pb.WHEN_FULL_REFUSE,
    }
    if name not in values:
        raise InvalidArgumentError(f"when_full is 'drop_oldest' or 'refuse', not {name!r}")
    return values[name]


def _datetime(nanos: int) -> datetime:
    return _EPOCH + timedelta(microseconds=nanos // 1000)


def exact_unix_nanos(time: datetime) -> int:
    if time.utcoffset() is None:
        raise InvalidArgumentError(f"the time {time} has no time zone")
    return (time - _EPOCH) // timedelta(microseconds=1) * 1000


def unix_nanos(time: datetime | int | None) -> int | None:
    if not isinstance(time, datetime):
        return time
    return max(-(2**63), min(exact_unix_nanos(time), 2**63 - 1))
