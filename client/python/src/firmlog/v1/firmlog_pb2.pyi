from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor
OUTCOME_NOT_WRITTEN: Outcome
OUTCOME_UNKNOWN: Outcome
OUTCOME_UNSPECIFIED: Outcome
PENDING_STATE_LEASED: PendingState
PENDING_STATE_REJECTED: PendingState
PENDING_STATE_RETRYING: PendingState
PENDING_STATE_UNSPECIFIED: PendingState
REASON_ABORTED: Reason
REASON_CANCELLED: Reason
REASON_CONFLICT: Reason
REASON_CORRUPT: Reason
REASON_CURSOR_NOT_FOUND: Reason
REASON_DEADLINE_EXCEEDED: Reason
REASON_DISK_FULL: Reason
REASON_FENCED: Reason
REASON_INVALID_ARGUMENT: Reason
REASON_LEASE_LOST: Reason
REASON_LIMIT_REACHED: Reason
REASON_LOG_EXISTS: Reason
REASON_LOG_NOT_FOUND: Reason
REASON_LOG_REPLACED: Reason
REASON_NOT_LEADER: Reason
REASON_OUT_OF_RANGE: Reason
REASON_PERMISSION_DENIED: Reason
REASON_PROTECTED: Reason
REASON_QUEUE_EXISTS: Reason
REASON_QUEUE_NOT_FOUND: Reason
REASON_QUOTA_EXCEEDED: Reason
REASON_SEQUENCE_EXPIRED: Reason
REASON_SEQUENCE_GAP: Reason
REASON_SEQUENCE_REUSED: Reason
REASON_TOO_FEW_REPLICAS: Reason
REASON_TOO_LARGE: Reason
REASON_TRIMMED: Reason
REASON_UNAVAILABLE: Reason
REASON_UNSPECIFIED: Reason
VERDICT_DONE: Verdict
VERDICT_REJECT: Verdict
VERDICT_RELEASE: Verdict
VERDICT_RETRY: Verdict
VERDICT_UNSPECIFIED: Verdict
WHEN_FULL_DROP_OLDEST: WhenFull
WHEN_FULL_REFUSE: WhenFull
WHEN_FULL_UNSPECIFIED: WhenFull

class AppendRequest(_message.Message):
    __slots__ = ["after_batch", "answered_below", "batch_number", "client_id", "commit", "expected_key_lsn", "expected_next_lsn", "fence_token", "log", "log_id", "producer", "records", "resent", "resume", "sequence"]
    AFTER_BATCH_FIELD_NUMBER: _ClassVar[int]
    ANSWERED_BELOW_FIELD_NUMBER: _ClassVar[int]
    BATCH_NUMBER_FIELD_NUMBER: _ClassVar[int]
    CLIENT_ID_FIELD_NUMBER: _ClassVar[int]
    COMMIT_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_KEY_LSN_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_NEXT_LSN_FIELD_NUMBER: _ClassVar[int]
    FENCE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    PRODUCER_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    RESENT_FIELD_NUMBER: _ClassVar[int]
    RESUME_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    after_batch: int
    answered_below: int
    batch_number: int
    client_id: bytes
    commit: Commit
    expected_key_lsn: int
    expected_next_lsn: int
    fence_token: int
    log: str
    log_id: int
    producer: str
    records: _containers.RepeatedCompositeFieldContainer[Record]
    resent: bool
    resume: bool
    sequence: int
    def __init__(self, log: _Optional[str] = ..., records: _Optional[_Iterable[_Union[Record, _Mapping]]] = ..., log_id: _Optional[int] = ..., producer: _Optional[str] = ..., sequence: _Optional[int] = ..., fence_token: _Optional[int] = ..., expected_next_lsn: _Optional[int] = ..., expected_key_lsn: _Optional[int] = ..., resume: bool = ..., client_id: _Optional[bytes] = ..., batch_number: _Optional[int] = ..., answered_below: _Optional[int] = ..., after_batch: _Optional[int] = ..., resent: bool = ..., commit: _Optional[_Union[Commit, _Mapping]] = ...) -> None: ...

class AppendResponse(_message.Message):
    __slots__ = ["duplicate", "first_lsn", "last_lsn", "log_id", "parts", "time_unix_nanos"]
    DUPLICATE_FIELD_NUMBER: _ClassVar[int]
    FIRST_LSN_FIELD_NUMBER: _ClassVar[int]
    LAST_LSN_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    TIME_UNIX_NANOS_FIELD_NUMBER: _ClassVar[int]
    duplicate: bool
    first_lsn: int
    last_lsn: int
    log_id: int
    parts: _containers.RepeatedCompositeFieldContainer[AppendResponse]
    time_unix_nanos: int
    def __init__(self, first_lsn: _Optional[int] = ..., last_lsn: _Optional[int] = ..., time_unix_nanos: _Optional[int] = ..., duplicate: bool = ..., log_id: _Optional[int] = ..., parts: _Optional[_Iterable[_Union[AppendResponse, _Mapping]]] = ...) -> None: ...

class AppendSessionRequest(_message.Message):
    __slots__ = ["batches"]
    BATCHES_FIELD_NUMBER: _ClassVar[int]
    batches: _containers.RepeatedCompositeFieldContainer[AppendRequest]
    def __init__(self, batches: _Optional[_Iterable[_Union[AppendRequest, _Mapping]]] = ...) -> None: ...

class AppendSessionResponse(_message.Message):
    __slots__ = ["results"]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[AppendSessionResult]
    def __init__(self, results: _Optional[_Iterable[_Union[AppendSessionResult, _Mapping]]] = ...) -> None: ...

class AppendSessionResult(_message.Message):
    __slots__ = ["error", "stored"]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    STORED_FIELD_NUMBER: _ClassVar[int]
    error: Error
    stored: AppendResponse
    def __init__(self, stored: _Optional[_Union[AppendResponse, _Mapping]] = ..., error: _Optional[_Union[Error, _Mapping]] = ...) -> None: ...

class BackupRequest(_message.Message):
    __slots__ = ["held_files", "takes_compressed", "takes_stubs"]
    HELD_FILES_FIELD_NUMBER: _ClassVar[int]
    TAKES_COMPRESSED_FIELD_NUMBER: _ClassVar[int]
    TAKES_STUBS_FIELD_NUMBER: _ClassVar[int]
    held_files: bytes
    takes_compressed: bool
    takes_stubs: bool
    def __init__(self, held_files: _Optional[bytes] = ..., takes_compressed: bool = ..., takes_stubs: bool = ...) -> None: ...

class BackupResponse(_message.Message):
    __slots__ = ["chunk"]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    chunk: bytes
    def __init__(self, chunk: _Optional[bytes] = ...) -> None: ...

class Commit(_message.Message):
    __slots__ = ["appends", "cursors"]
    APPENDS_FIELD_NUMBER: _ClassVar[int]
    CURSORS_FIELD_NUMBER: _ClassVar[int]
    appends: _containers.RepeatedCompositeFieldContainer[AppendRequest]
    cursors: _containers.RepeatedCompositeFieldContainer[SetCursorRequest]
    def __init__(self, appends: _Optional[_Iterable[_Union[AppendRequest, _Mapping]]] = ..., cursors: _Optional[_Iterable[_Union[SetCursorRequest, _Mapping]]] = ...) -> None: ...

class CreateLogRequest(_message.Message):
    __slots__ = ["log", "settings"]
    LOG_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    log: str
    settings: LogSettings
    def __init__(self, log: _Optional[str] = ..., settings: _Optional[_Union[LogSettings, _Mapping]] = ...) -> None: ...

class CreateLogResponse(_message.Message):
    __slots__ = ["log"]
    LOG_FIELD_NUMBER: _ClassVar[int]
    log: Log
    def __init__(self, log: _Optional[_Union[Log, _Mapping]] = ...) -> None: ...

class CreateQueueRequest(_message.Message):
    __slots__ = ["from_lsn", "log", "log_id", "only_new", "queue", "settings"]
    FROM_LSN_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    ONLY_NEW_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    from_lsn: int
    log: str
    log_id: int
    only_new: bool
    queue: str
    settings: QueueSettings
    def __init__(self, log: _Optional[str] = ..., log_id: _Optional[int] = ..., queue: _Optional[str] = ..., settings: _Optional[_Union[QueueSettings, _Mapping]] = ..., from_lsn: _Optional[int] = ..., only_new: bool = ...) -> None: ...

class CreateQueueResponse(_message.Message):
    __slots__ = ["queue"]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    queue: Queue
    def __init__(self, queue: _Optional[_Union[Queue, _Mapping]] = ...) -> None: ...

class Cursor(_message.Message):
    __slots__ = ["holds", "lag", "name", "next_lsn"]
    HOLDS_FIELD_NUMBER: _ClassVar[int]
    LAG_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    NEXT_LSN_FIELD_NUMBER: _ClassVar[int]
    holds: bool
    lag: int
    name: str
    next_lsn: int
    def __init__(self, name: _Optional[str] = ..., next_lsn: _Optional[int] = ..., holds: bool = ..., lag: _Optional[int] = ...) -> None: ...

class DeleteCursorRequest(_message.Message):
    __slots__ = ["cursor", "log", "log_id"]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    cursor: str
    log: str
    log_id: int
    def __init__(self, log: _Optional[str] = ..., log_id: _Optional[int] = ..., cursor: _Optional[str] = ...) -> None: ...

class DeleteCursorResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class DeleteLogRequest(_message.Message):
    __slots__ = ["fence_token", "log", "log_id"]
    FENCE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    fence_token: int
    log: str
    log_id: int
    def __init__(self, log: _Optional[str] = ..., log_id: _Optional[int] = ..., fence_token: _Optional[int] = ...) -> None: ...

class DeleteLogResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class DeleteProducerRequest(_message.Message):
    __slots__ = ["log", "log_id", "producer"]
    LOG_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    PRODUCER_FIELD_NUMBER: _ClassVar[int]
    log: str
    log_id: int
    producer: str
    def __init__(self, log: _Optional[str] = ..., log_id: _Optional[int] = ..., producer: _Optional[str] = ...) -> None: ...

class DeleteProducerResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class DeleteQueueRequest(_message.Message):
    __slots__ = ["log", "log_id", "queue"]
    LOG_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    log: str
    log_id: int
    queue: str
    def __init__(self, log: _Optional[str] = ..., log_id: _Optional[int] = ..., queue: _Optional[str] = ...) -> None: ...

class DeleteQueueResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class Delivery(_message.Message):
    __slots__ = ["attempt", "record", "token"]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    RECORD_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    record: Record
    token: int
    def __init__(self, record: _Optional[_Union[Record, _Mapping]] = ..., token: _Optional[int] = ..., attempt: _Optional[int] = ...) -> None: ...

class DescribeLogRequest(_message.Message):
    __slots__ = ["log", "log_id"]
    LOG_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    log: str
    log_id: int
    def __init__(self, log: _Optional[str] = ..., log_id: _Optional[int] = ...) -> None: ...

class DescribeLogResponse(_message.Message):
    __slots__ = ["log"]
    LOG_FIELD_NUMBER: _ClassVar[int]
    log: Log
    def __init__(self, log: _Optional[_Union[Log, _Mapping]] = ...) -> None: ...

class DescribeQueueRequest(_message.Message):
    __slots__ = ["log", "log_id", "queue"]
    LOG_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    log: str
    log_id: int
    queue: str
    def __init__(self, log: _Optional[str] = ..., log_id: _Optional[int] = ..., queue: _Optional[str] = ...) -> None: ...

class DescribeQueueResponse(_message.Message):
    __slots__ = ["queue"]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    queue: Queue
    def __init__(self, queue: _Optional[_Union[Queue, _Mapping]] = ...) -> None: ...

class Error(_message.Message):
    __slots__ = ["actual", "actual_end", "leader", "message", "outcome", "reason"]
    ACTUAL_END_FIELD_NUMBER: _ClassVar[int]
    ACTUAL_FIELD_NUMBER: _ClassVar[int]
    LEADER_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    actual: int
    actual_end: int
    leader: str
    message: str
    outcome: Outcome
    reason: Reason
    def __init__(self, reason: _Optional[_Union[Reason, str]] = ..., outcome: _Optional[_Union[Outcome, str]] = ..., message: _Optional[str] = ..., actual: _Optional[int] = ..., actual_end: _Optional[int] = ..., leader: _Optional[str] = ...) -> None: ...

class FenceRequest(_message.Message):
    __slots__ = ["expected_token", "log", "log_id"]
    EXPECTED_TOKEN_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    expected_token: int
    log: str
    log_id: int
    def __init__(self, log: _Optional[str] = ..., log_id: _Optional[int] = ..., expected_token: _Optional[int] = ...) -> None: ...

class FenceResponse(_message.Message):
    __slots__ = ["fence_token", "next_lsn"]
    FENCE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    NEXT_LSN_FIELD_NUMBER: _ClassVar[int]
    fence_token: int
    next_lsn: int
    def __init__(self, fence_token: _Optional[int] = ..., next_lsn: _Optional[int] = ...) -> None: ...

class Filter(_message.Message):
    __slots__ = ["header", "header_name", "ignore_case", "key", "negate", "regex"]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    HEADER_NAME_FIELD_NUMBER: _ClassVar[int]
    IGNORE_CASE_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    NEGATE_FIELD_NUMBER: _ClassVar[int]
    REGEX_FIELD_NUMBER: _ClassVar[int]
    header: Header
    header_name: str
    ignore_case: bool
    key: bytes
    negate: bool
    regex: str
    def __init__(self, regex: _Optional[str] = ..., header: _Optional[_Union[Header, _Mapping]] = ..., header_name: _Optional[str] = ..., key: _Optional[bytes] = ..., negate: bool = ..., ignore_case: bool = ...) -> None: ...

class GetCursorRequest(_message.Message):
    __slots__ = ["cursor", "log", "log_id"]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    cursor: str
    log: str
    log_id: int
    def __init__(self, log: _Optional[str] = ..., log_id: _Optional[int] = ..., cursor: _Optional[str] = ...) -> None: ...

class GetCursorResponse(_message.Message):
    __slots__ = ["cursor"]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    cursor: Cursor
    def __init__(self, cursor: _Optional[_Union[Cursor, _Mapping]] = ...) -> None: ...

class GetGroupRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class GetGroupResponse(_message.Message):
    __slots__ = ["epoch", "etcd_reachable", "group", "leader", "member", "members", "min_in_sync", "problem", "role", "serving", "suspect"]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    ETCD_REACHABLE_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    LEADER_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    MIN_IN_SYNC_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    SERVING_FIELD_NUMBER: _ClassVar[int]
    SUSPECT_FIELD_NUMBER: _ClassVar[int]
    epoch: int
    etcd_reachable: bool
    group: str
    leader: str
    member: str
    members: _containers.RepeatedCompositeFieldContainer[GroupMember]
    min_in_sync: int
    problem: str
    role: str
    serving: bool
    suspect: bool
    def __init__(self, group: _Optional[str] = ..., member: _Optional[str] = ..., role: _Optional[str] = ..., serving: bool = ..., suspect: bool = ..., etcd_reachable: bool = ..., epoch: _Optional[int] = ..., leader: _Optional[str] = ..., min_in_sync: _Optional[int] = ..., members: _Optional[_Iterable[_Union[GroupMember, _Mapping]]] = ..., problem: _Optional[str] = ...) -> None: ...

class GetInfoRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class GetInfoResponse(_message.Message):
    __slots__ = ["appended_batches", "appended_records", "barriers", "disk_full", "format_level", "group", "journal_bytes", "journal_used_bytes", "log_count", "medium", "member", "refusal", "role", "store_id", "survives", "version"]
    APPENDED_BATCHES_FIELD_NUMBER: _ClassVar[int]
    APPENDED_RECORDS_FIELD_NUMBER: _ClassVar[int]
    BARRIERS_FIELD_NUMBER: _ClassVar[int]
    DISK_FULL_FIELD_NUMBER: _ClassVar[int]
    FORMAT_LEVEL_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    JOURNAL_BYTES_FIELD_NUMBER: _ClassVar[int]
    JOURNAL_USED_BYTES_FIELD_NUMBER: _ClassVar[int]
    LOG_COUNT_FIELD_NUMBER: _ClassVar[int]
    MEDIUM_FIELD_NUMBER: _ClassVar[int]
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    STORE_ID_FIELD_NUMBER: _ClassVar[int]
    SURVIVES_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    appended_batches: int
    appended_records: int
    barriers: int
    disk_full: bool
    format_level: int
    group: str
    journal_bytes: int
    journal_used_bytes: int
    log_count: int
    medium: str
    member: str
    refusal: Error
    role: str
    store_id: str
    survives: str
    version: str
    def __init__(self, version: _Optional[str] = ..., store_id: _Optional[str] = ..., medium: _Optional[str] = ..., survives: _Optional[str] = ..., journal_bytes: _Optional[int] = ..., journal_used_bytes: _Optional[int] = ..., log_count: _Optional[int] = ..., appended_batches: _Optional[int] = ..., appended_records: _Optional[int] = ..., barriers: _Optional[int] = ..., disk_full: bool = ..., role: _Optional[str] = ..., group: _Optional[str] = ..., format_level: _Optional[int] = ..., member: _Optional[str] = ..., refusal: _Optional[_Union[Error, _Mapping]] = ...) -> None: ...

class GetLatestRequest(_message.Message):
    __slots__ = ["key", "log", "log_id"]
    KEY_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    key: bytes
    log: str
    log_id: int
    def __init__(self, log: _Optional[str] = ..., log_id: _Optional[int] = ..., key: _Optional[bytes] = ...) -> None: ...

class GetLatestResponse(_message.Message):
    __slots__ = ["lsn", "record"]
    LSN_FIELD_NUMBER: _ClassVar[int]
    RECORD_FIELD_NUMBER: _ClassVar[int]
    lsn: int
    record: Record
    def __init__(self, lsn: _Optional[int] = ..., record: _Optional[_Union[Record, _Mapping]] = ...) -> None: ...

class GetMetricsRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class GetMetricsResponse(_message.Message):
    __slots__ = ["text"]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    text: str
    def __init__(self, text: _Optional[str] = ...) -> None: ...

class GetProducerRequest(_message.Message):
    __slots__ = ["log", "log_id", "producer"]
    LOG_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    PRODUCER_FIELD_NUMBER: _ClassVar[int]
    log: str
    log_id: int
    producer: str
    def __init__(self, log: _Optional[str] = ..., log_id: _Optional[int] = ..., producer: _Optional[str] = ...) -> None: ...

class GetProducerResponse(_message.Message):
    __slots__ = ["checksum", "last_lsn", "next_sequence"]
    CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    LAST_LSN_FIELD_NUMBER: _ClassVar[int]
    NEXT_SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    checksum: int
    last_lsn: int
    next_sequence: int
    def __init__(self, next_sequence: _Optional[int] = ..., last_lsn: _Optional[int] = ..., checksum: _Optional[int] = ...) -> None: ...

class GroupMember(_message.Message):
    __slots__ = ["client_address", "format_level", "in_sync", "lag_entries", "lag_nanos", "name", "peer_address"]
    CLIENT_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    FORMAT_LEVEL_FIELD_NUMBER: _ClassVar[int]
    IN_SYNC_FIELD_NUMBER: _ClassVar[int]
    LAG_ENTRIES_FIELD_NUMBER: _ClassVar[int]
    LAG_NANOS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PEER_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    client_address: str
    format_level: int
    in_sync: bool
    lag_entries: int
    lag_nanos: int
    name: str
    peer_address: str
    def __init__(self, name: _Optional[str] = ..., client_address: _Optional[str] = ..., peer_address: _Optional[str] = ..., in_sync: bool = ..., lag_entries: _Optional[int] = ..., lag_nanos: _Optional[int] = ..., format_level: _Optional[int] = ...) -> None: ...

class HandOverRequest(_message.Message):
    __slots__ = ["member"]
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    member: str
    def __init__(self, member: _Optional[str] = ...) -> None: ...

class HandOverResponse(_message.Message):
    __slots__ = ["leader"]
    LEADER_FIELD_NUMBER: _ClassVar[int]
    leader: str
    def __init__(self, leader: _Optional[str] = ...) -> None: ...

class Header(_message.Message):
    __slots__ = ["name", "value"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    name: str
    value: bytes
    def __init__(self, name: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...

class Lease(_message.Message):
    __slots__ = ["lsn", "token"]
    LSN_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    lsn: int
    token: int
    def __init__(self, lsn: _Optional[int] = ..., token: _Optional[int] = ...) -> None: ...

class LeaseRefusal(_message.Message):
    __slots__ = ["error", "token"]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    error: Error
    token: int
    def __init__(self, token: _Optional[int] = ..., error: _Optional[_Union[Error, _Mapping]] = ...) -> None: ...

class ListCursorsRequest(_message.Message):
    __slots__ = ["log", "log_id"]
    LOG_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    log: str
    log_id: int
    def __init__(self, log: _Optional[str] = ..., log_id: _Optional[int] = ...) -> None: ...

class ListCursorsResponse(_message.Message):
    __slots__ = ["cursors"]
    CURSORS_FIELD_NUMBER: _ClassVar[int]
    cursors: _containers.RepeatedCompositeFieldContainer[Cursor]
    def __init__(self, cursors: _Optional[_Iterable[_Union[Cursor, _Mapping]]] = ...) -> None: ...

class ListLogsRequest(_message.Message):
    __slots__ = ["page_size", "page_token", "prefix"]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    page_size: int
    page_token: str
    prefix: str
    def __init__(self, prefix: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListLogsResponse(_message.Message):
    __slots__ = ["logs", "next_page_token"]
    LOGS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    logs: _containers.RepeatedCompositeFieldContainer[Log]
    next_page_token: str
    def __init__(self, logs: _Optional[_Iterable[_Union[Log, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class ListPendingRequest(_message.Message):
    __slots__ = ["from_lsn", "log", "log_id", "page_size", "queue"]
    FROM_LSN_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    from_lsn: int
    log: str
    log_id: int
    page_size: int
    queue: str
    def __init__(self, log: _Optional[str] = ..., log_id: _Optional[int] = ..., queue: _Optional[str] = ..., from_lsn: _Optional[int] = ..., page_size: _Optional[int] = ...) -> None: ...

class ListPendingResponse(_message.Message):
    __slots__ = ["next_lsn", "records"]
    NEXT_LSN_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    next_lsn: int
    records: _containers.RepeatedCompositeFieldContainer[PendingRecord]
    def __init__(self, records: _Optional[_Iterable[_Union[PendingRecord, _Mapping]]] = ..., next_lsn: _Optional[int] = ...) -> None: ...

class ListQueuesRequest(_message.Message):
    __slots__ = ["log", "log_id"]
    LOG_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    log: str
    log_id: int
    def __init__(self, log: _Optional[str] = ..., log_id: _Optional[int] = ...) -> None: ...

class ListQueuesResponse(_message.Message):
    __slots__ = ["queues"]
    QUEUES_FIELD_NUMBER: _ClassVar[int]
    queues: _containers.RepeatedCompositeFieldContainer[Queue]
    def __init__(self, queues: _Optional[_Iterable[_Union[Queue, _Mapping]]] = ...) -> None: ...

class Log(_message.Message):
    __slots__ = ["created_unix_nanos", "disk_bytes", "fence_token", "first_lsn", "held_by", "id", "key_count", "last_append_unix_nanos", "name", "next_lsn", "previous_id", "rewound_to_lsn", "settings", "stored_bytes", "tiered_bytes"]
    CREATED_UNIX_NANOS_FIELD_NUMBER: _ClassVar[int]
    DISK_BYTES_FIELD_NUMBER: _ClassVar[int]
    FENCE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    FIRST_LSN_FIELD_NUMBER: _ClassVar[int]
    HELD_BY_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    KEY_COUNT_FIELD_NUMBER: _ClassVar[int]
    LAST_APPEND_UNIX_NANOS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    NEXT_LSN_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_ID_FIELD_NUMBER: _ClassVar[int]
    REWOUND_TO_LSN_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    STORED_BYTES_FIELD_NUMBER: _ClassVar[int]
    TIERED_BYTES_FIELD_NUMBER: _ClassVar[int]
    created_unix_nanos: int
    disk_bytes: int
    fence_token: int
    first_lsn: int
    held_by: str
    id: int
    key_count: int
    last_append_unix_nanos: int
    name: str
    next_lsn: int
    previous_id: int
    rewound_to_lsn: int
    settings: LogSettings
    stored_bytes: int
    tiered_bytes: int
    def __init__(self, name: _Optional[str] = ..., id: _Optional[int] = ..., first_lsn: _Optional[int] = ..., next_lsn: _Optional[int] = ..., stored_bytes: _Optional[int] = ..., created_unix_nanos: _Optional[int] = ..., last_append_unix_nanos: _Optional[int] = ..., fence_token: _Optional[int] = ..., key_count: _Optional[int] = ..., settings: _Optional[_Union[LogSettings, _Mapping]] = ..., held_by: _Optional[str] = ..., previous_id: _Optional[int] = ..., rewound_to_lsn: _Optional[int] = ..., disk_bytes: _Optional[int] = ..., tiered_bytes: _Optional[int] = ...) -> None: ...

class LogSettings(_message.Message):
    __slots__ = ["forget_keys", "index_keys", "is_protected", "max_age_seconds", "max_bytes", "trim_consumed", "when_full"]
    FORGET_KEYS_FIELD_NUMBER: _ClassVar[int]
    INDEX_KEYS_FIELD_NUMBER: _ClassVar[int]
    IS_PROTECTED_FIELD_NUMBER: _ClassVar[int]
    MAX_AGE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    MAX_BYTES_FIELD_NUMBER: _ClassVar[int]
    TRIM_CONSUMED_FIELD_NUMBER: _ClassVar[int]
    WHEN_FULL_FIELD_NUMBER: _ClassVar[int]
    forget_keys: bool
    index_keys: bool
    is_protected: bool
    max_age_seconds: int
    max_bytes: int
    trim_consumed: bool
    when_full: WhenFull
    def __init__(self, index_keys: bool = ..., max_age_seconds: _Optional[int] = ..., max_bytes: _Optional[int] = ..., when_full: _Optional[_Union[WhenFull, str]] = ..., trim_consumed: bool = ..., is_protected: bool = ..., forget_keys: bool = ...) -> None: ...

class PendingRecord(_message.Message):
    __slots__ = ["attempts", "due_in_nanos", "error", "key", "lsn", "state", "worker"]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    DUE_IN_NANOS_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    LSN_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    WORKER_FIELD_NUMBER: _ClassVar[int]
    attempts: int
    due_in_nanos: int
    error: bytes
    key: bytes
    lsn: int
    state: PendingState
    worker: str
    def __init__(self, lsn: _Optional[int] = ..., state: _Optional[_Union[PendingState, str]] = ..., attempts: _Optional[int] = ..., worker: _Optional[str] = ..., due_in_nanos: _Optional[int] = ..., error: _Optional[bytes] = ..., key: _Optional[bytes] = ...) -> None: ...

class Queue(_message.Message):
    __slots__ = ["backlog", "dead", "done", "floor_lsn", "id", "leased", "log", "log_id", "lost", "name", "oldest_age_nanos", "problem", "rejected", "retries", "retrying", "settings", "workers"]
    BACKLOG_FIELD_NUMBER: _ClassVar[int]
    DEAD_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    FLOOR_LSN_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    LEASED_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    LOST_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    OLDEST_AGE_NANOS_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    REJECTED_FIELD_NUMBER: _ClassVar[int]
    RETRIES_FIELD_NUMBER: _ClassVar[int]
    RETRYING_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    backlog: int
    dead: int
    done: int
    floor_lsn: int
    id: int
    leased: int
    log: str
    log_id: int
    lost: int
    name: str
    oldest_age_nanos: int
    problem: str
    rejected: int
    retries: int
    retrying: int
    settings: QueueSettings
    workers: int
    def __init__(self, log: _Optional[str] = ..., log_id: _Optional[int] = ..., name: _Optional[str] = ..., id: _Optional[int] = ..., settings: _Optional[_Union[QueueSettings, _Mapping]] = ..., floor_lsn: _Optional[int] = ..., backlog: _Optional[int] = ..., oldest_age_nanos: _Optional[int] = ..., leased: _Optional[int] = ..., retrying: _Optional[int] = ..., rejected: _Optional[int] = ..., workers: _Optional[int] = ..., done: _Optional[int] = ..., retries: _Optional[int] = ..., dead: _Optional[int] = ..., lost: _Optional[int] = ..., problem: _Optional[str] = ...) -> None: ...

class QueueSettings(_message.Message):
    __slots__ = ["backoff_millis", "dead_letter_log", "lease_millis", "max_attempts", "max_backoff_millis", "max_lease_millis", "max_pending", "order_by_key"]
    BACKOFF_MILLIS_FIELD_NUMBER: _ClassVar[int]
    DEAD_LETTER_LOG_FIELD_NUMBER: _ClassVar[int]
    LEASE_MILLIS_FIELD_NUMBER: _ClassVar[int]
    MAX_ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    MAX_BACKOFF_MILLIS_FIELD_NUMBER: _ClassVar[int]
    MAX_LEASE_MILLIS_FIELD_NUMBER: _ClassVar[int]
    MAX_PENDING_FIELD_NUMBER: _ClassVar[int]
    ORDER_BY_KEY_FIELD_NUMBER: _ClassVar[int]
    backoff_millis: int
    dead_letter_log: str
    lease_millis: int
    max_attempts: int
    max_backoff_millis: int
    max_lease_millis: int
    max_pending: int
    order_by_key: bool
    def __init__(self, order_by_key: bool = ..., lease_millis: _Optional[int] = ..., max_lease_millis: _Optional[int] = ..., backoff_millis: _Optional[int] = ..., max_backoff_millis: _Optional[int] = ..., dead_letter_log: _Optional[str] = ..., max_attempts: _Optional[int] = ..., max_pending: _Optional[int] = ...) -> None: ...

class ReadRequest(_message.Message):
    __slots__ = ["allow_stale", "cursor", "end_lsn", "filters", "follow", "from_lsn", "key", "last", "limit", "log", "log_id", "min_time_unix_nanos", "reverse", "since_unix_nanos", "until_unix_nanos"]
    ALLOW_STALE_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    END_LSN_FIELD_NUMBER: _ClassVar[int]
    FILTERS_FIELD_NUMBER: _ClassVar[int]
    FOLLOW_FIELD_NUMBER: _ClassVar[int]
    FROM_LSN_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    MIN_TIME_UNIX_NANOS_FIELD_NUMBER: _ClassVar[int]
    REVERSE_FIELD_NUMBER: _ClassVar[int]
    SINCE_UNIX_NANOS_FIELD_NUMBER: _ClassVar[int]
    UNTIL_UNIX_NANOS_FIELD_NUMBER: _ClassVar[int]
    allow_stale: bool
    cursor: str
    end_lsn: int
    filters: _containers.RepeatedCompositeFieldContainer[Filter]
    follow: bool
    from_lsn: int
    key: bytes
    last: int
    limit: int
    log: str
    log_id: int
    min_time_unix_nanos: int
    reverse: bool
    since_unix_nanos: int
    until_unix_nanos: int
    def __init__(self, log: _Optional[str] = ..., log_id: _Optional[int] = ..., from_lsn: _Optional[int] = ..., since_unix_nanos: _Optional[int] = ..., last: _Optional[int] = ..., cursor: _Optional[str] = ..., until_unix_nanos: _Optional[int] = ..., limit: _Optional[int] = ..., key: _Optional[bytes] = ..., follow: bool = ..., allow_stale: bool = ..., end_lsn: _Optional[int] = ..., min_time_unix_nanos: _Optional[int] = ..., filters: _Optional[_Iterable[_Union[Filter, _Mapping]]] = ..., reverse: bool = ...) -> None: ...

class ReadResponse(_message.Message):
    __slots__ = ["caught_up", "end_lsn", "log_id", "next_lsn", "reached_unix_nanos", "records", "scanned_records", "searching"]
    CAUGHT_UP_FIELD_NUMBER: _ClassVar[int]
    END_LSN_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    NEXT_LSN_FIELD_NUMBER: _ClassVar[int]
    REACHED_UNIX_NANOS_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    SCANNED_RECORDS_FIELD_NUMBER: _ClassVar[int]
    SEARCHING_FIELD_NUMBER: _ClassVar[int]
    caught_up: bool
    end_lsn: int
    log_id: int
    next_lsn: int
    reached_unix_nanos: int
    records: _containers.RepeatedCompositeFieldContainer[Record]
    scanned_records: int
    searching: bool
    def __init__(self, records: _Optional[_Iterable[_Union[Record, _Mapping]]] = ..., next_lsn: _Optional[int] = ..., caught_up: bool = ..., log_id: _Optional[int] = ..., end_lsn: _Optional[int] = ..., searching: bool = ..., reached_unix_nanos: _Optional[int] = ..., scanned_records: _Optional[int] = ...) -> None: ...

class Record(_message.Message):
    __slots__ = ["body", "has_nulls", "headers", "key", "lsn", "time_unix_nanos", "writer_time_unix_nanos"]
    BODY_FIELD_NUMBER: _ClassVar[int]
    HAS_NULLS_FIELD_NUMBER: _ClassVar[int]
    HEADERS_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    LSN_FIELD_NUMBER: _ClassVar[int]
    TIME_UNIX_NANOS_FIELD_NUMBER: _ClassVar[int]
    WRITER_TIME_UNIX_NANOS_FIELD_NUMBER: _ClassVar[int]
    body: bytes
    has_nulls: bool
    headers: _containers.RepeatedCompositeFieldContainer[Header]
    key: bytes
    lsn: int
    time_unix_nanos: int
    writer_time_unix_nanos: int
    def __init__(self, body: _Optional[bytes] = ..., key: _Optional[bytes] = ..., headers: _Optional[_Iterable[_Union[Header, _Mapping]]] = ..., lsn: _Optional[int] = ..., time_unix_nanos: _Optional[int] = ..., writer_time_unix_nanos: _Optional[int] = ..., has_nulls: bool = ...) -> None: ...

class RedriveRequest(_message.Message):
    __slots__ = ["limit", "log", "log_id", "queue"]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    limit: int
    log: str
    log_id: int
    queue: str
    def __init__(self, log: _Optional[str] = ..., log_id: _Optional[int] = ..., queue: _Optional[str] = ..., limit: _Optional[int] = ...) -> None: ...

class RedriveResponse(_message.Message):
    __slots__ = ["queue_is_full", "redriven"]
    QUEUE_IS_FULL_FIELD_NUMBER: _ClassVar[int]
    REDRIVEN_FIELD_NUMBER: _ClassVar[int]
    queue_is_full: bool
    redriven: int
    def __init__(self, redriven: _Optional[int] = ..., queue_is_full: bool = ...) -> None: ...

class RemoveMemberRequest(_message.Message):
    __slots__ = ["member"]
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    member: str
    def __init__(self, member: _Optional[str] = ...) -> None: ...

class RemoveMemberResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class SetCursorRequest(_message.Message):
    __slots__ = ["cursor", "expected_next_lsn", "fence_token", "holds", "log", "log_id", "next_lsn"]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_NEXT_LSN_FIELD_NUMBER: _ClassVar[int]
    FENCE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    HOLDS_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    NEXT_LSN_FIELD_NUMBER: _ClassVar[int]
    cursor: str
    expected_next_lsn: int
    fence_token: int
    holds: bool
    log: str
    log_id: int
    next_lsn: int
    def __init__(self, log: _Optional[str] = ..., log_id: _Optional[int] = ..., cursor: _Optional[str] = ..., next_lsn: _Optional[int] = ..., expected_next_lsn: _Optional[int] = ..., holds: bool = ..., fence_token: _Optional[int] = ...) -> None: ...

class SetCursorResponse(_message.Message):
    __slots__ = ["cursor"]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    cursor: Cursor
    def __init__(self, cursor: _Optional[_Union[Cursor, _Mapping]] = ...) -> None: ...

class SetMinInSyncRequest(_message.Message):
    __slots__ = ["count"]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    count: int
    def __init__(self, count: _Optional[int] = ...) -> None: ...

class SetMinInSyncResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class Settlement(_message.Message):
    __slots__ = ["commit", "delay_millis", "error", "lsn", "token", "verdict"]
    COMMIT_FIELD_NUMBER: _ClassVar[int]
    DELAY_MILLIS_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    LSN_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    commit: Commit
    delay_millis: int
    error: bytes
    lsn: int
    token: int
    verdict: Verdict
    def __init__(self, lsn: _Optional[int] = ..., token: _Optional[int] = ..., verdict: _Optional[_Union[Verdict, str]] = ..., error: _Optional[bytes] = ..., delay_millis: _Optional[int] = ..., commit: _Optional[_Union[Commit, _Mapping]] = ...) -> None: ...

class StatusDetails(_message.Message):
    __slots__ = ["code", "details", "message"]
    class Detail(_message.Message):
        __slots__ = ["type_url", "value"]
        TYPE_URL_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        type_url: str
        value: bytes
        def __init__(self, type_url: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    CODE_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    code: int
    details: _containers.RepeatedCompositeFieldContainer[StatusDetails.Detail]
    message: str
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ..., details: _Optional[_Iterable[_Union[StatusDetails.Detail, _Mapping]]] = ...) -> None: ...

class TrimRequest(_message.Message):
    __slots__ = ["before_lsn", "fence_token", "log", "log_id"]
    BEFORE_LSN_FIELD_NUMBER: _ClassVar[int]
    FENCE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    before_lsn: int
    fence_token: int
    log: str
    log_id: int
    def __init__(self, log: _Optional[str] = ..., log_id: _Optional[int] = ..., before_lsn: _Optional[int] = ..., fence_token: _Optional[int] = ...) -> None: ...

class TrimResponse(_message.Message):
    __slots__ = ["first_lsn", "held_by"]
    FIRST_LSN_FIELD_NUMBER: _ClassVar[int]
    HELD_BY_FIELD_NUMBER: _ClassVar[int]
    first_lsn: int
    held_by: str
    def __init__(self, first_lsn: _Optional[int] = ..., held_by: _Optional[str] = ...) -> None: ...

class UpdateLogRequest(_message.Message):
    __slots__ = ["fence_token", "forget_keys", "is_protected", "log", "log_id", "max_age_seconds", "max_bytes", "trim_consumed", "when_full"]
    FENCE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    FORGET_KEYS_FIELD_NUMBER: _ClassVar[int]
    IS_PROTECTED_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    MAX_AGE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    MAX_BYTES_FIELD_NUMBER: _ClassVar[int]
    TRIM_CONSUMED_FIELD_NUMBER: _ClassVar[int]
    WHEN_FULL_FIELD_NUMBER: _ClassVar[int]
    fence_token: int
    forget_keys: bool
    is_protected: bool
    log: str
    log_id: int
    max_age_seconds: int
    max_bytes: int
    trim_consumed: bool
    when_full: WhenFull
    def __init__(self, log: _Optional[str] = ..., log_id: _Optional[int] = ..., max_age_seconds: _Optional[int] = ..., max_bytes: _Optional[int] = ..., when_full: _Optional[_Union[WhenFull, str]] = ..., trim_consumed: bool = ..., is_protected: bool = ..., fence_token: _Optional[int] = ..., forget_keys: bool = ...) -> None: ...

class UpdateLogResponse(_message.Message):
    __slots__ = ["log"]
    LOG_FIELD_NUMBER: _ClassVar[int]
    log: Log
    def __init__(self, log: _Optional[_Union[Log, _Mapping]] = ...) -> None: ...

class UpdateQueueRequest(_message.Message):
    __slots__ = ["log", "log_id", "queue", "settings"]
    LOG_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    log: str
    log_id: int
    queue: str
    settings: QueueSettings
    def __init__(self, log: _Optional[str] = ..., log_id: _Optional[int] = ..., queue: _Optional[str] = ..., settings: _Optional[_Union[QueueSettings, _Mapping]] = ...) -> None: ...

class UpdateQueueResponse(_message.Message):
    __slots__ = ["queue"]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    queue: Queue
    def __init__(self, queue: _Optional[_Union[Queue, _Mapping]] = ...) -> None: ...

class WorkRequest(_message.Message):
    __slots__ = ["capacity", "held", "settlements", "worker"]
    CAPACITY_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    SETTLEMENTS_FIELD_NUMBER: _ClassVar[int]
    WORKER_FIELD_NUMBER: _ClassVar[int]
    capacity: int
    held: _containers.RepeatedCompositeFieldContainer[Lease]
    settlements: _containers.RepeatedCompositeFieldContainer[Settlement]
    worker: Worker
    def __init__(self, worker: _Optional[_Union[Worker, _Mapping]] = ..., capacity: _Optional[int] = ..., held: _Optional[_Iterable[_Union[Lease, _Mapping]]] = ..., settlements: _Optional[_Iterable[_Union[Settlement, _Mapping]]] = ...) -> None: ...

class WorkResponse(_message.Message):
    __slots__ = ["deliveries", "lease_millis", "log_id", "queue_id", "refused", "settled"]
    DELIVERIES_FIELD_NUMBER: _ClassVar[int]
    LEASE_MILLIS_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    QUEUE_ID_FIELD_NUMBER: _ClassVar[int]
    REFUSED_FIELD_NUMBER: _ClassVar[int]
    SETTLED_FIELD_NUMBER: _ClassVar[int]
    deliveries: _containers.RepeatedCompositeFieldContainer[Delivery]
    lease_millis: int
    log_id: int
    queue_id: int
    refused: _containers.RepeatedCompositeFieldContainer[LeaseRefusal]
    settled: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, settled: _Optional[_Iterable[int]] = ..., refused: _Optional[_Iterable[_Union[LeaseRefusal, _Mapping]]] = ..., deliveries: _Optional[_Iterable[_Union[Delivery, _Mapping]]] = ..., lease_millis: _Optional[int] = ..., log_id: _Optional[int] = ..., queue_id: _Optional[int] = ...) -> None: ...

class Worker(_message.Message):
    __slots__ = ["id", "log", "log_id", "name", "queue", "queue_id", "until_empty"]
    ID_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    LOG_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    QUEUE_ID_FIELD_NUMBER: _ClassVar[int]
    UNTIL_EMPTY_FIELD_NUMBER: _ClassVar[int]
    id: bytes
    log: str
    log_id: int
    name: str
    queue: str
    queue_id: int
    until_empty: bool
    def __init__(self, log: _Optional[str] = ..., log_id: _Optional[int] = ..., queue: _Optional[str] = ..., queue_id: _Optional[int] = ..., id: _Optional[bytes] = ..., name: _Optional[str] = ..., until_empty: bool = ...) -> None: ...

class WhenFull(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class PendingState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class Verdict(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class Outcome(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
