"""Makes record batches by hand, sound or not, and reads those of a fetch."""

import struct
from collections.abc import Callable

from kafka.record import MemoryRecords
from kafka.record.util import calc_crc32c

from clients import Record

NONE, GZIP, SNAPPY, LZ4, ZSTD = range(5)
TRANSACTIONAL, CONTROL = 0x10, 0x20
_BASE_TIME = 1_700_000_000_000


def varint(number: int) -> bytes:
    rest, encoded = (number << 1) ^ (number >> 63), bytearray()
    while rest > 0x7F:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*encoded, rest])


def _text(text: str | None) -> bytes:
    if text is None:
        return varint(-1)
    data = text.encode(errors="surrogateescape")
    return varint(len(data)) + data


def pack(records: list[Record]) -> bytes:
    packed = []
    for index, record in enumerate(records):
        time = varint(0 if record.time is None else record.time - _BASE_TIME)
        parts = [b"\0", time, varint(index), _text(record.key), _text(record.value)]
        parts += [varint(len(record.headers)), *(_text(n) + _text(v) for n, v in record.headers)]
        packed += [varint(sum(map(len, parts))), *parts]
    return b"".join(packed)


def wrap(
    payload: bytes,
    count: int,
    attributes: int = NONE,
    producer: tuple[int, int, int] = (-1, -1, -1),
    latest: int = _BASE_TIME,
) -> bytes:
    """`producer` is its id, its epoch and the first sequence."""
    header = struct.pack(">hiqqqhii", attributes, count - 1, _BASE_TIME, latest, *producer, count)
    checked = header + payload
    return struct.pack(">qiibI", 0, 9 + len(checked), -1, 2, calc_crc32c(checked)) + checked


def batch(
    records: list[Record],
    attributes: int = NONE,
    compress: Callable[[bytes], bytes] = bytes,
    producer: tuple[int, int, int] = (-1, -1, -1),
) -> bytes:
    latest = max(record.time or _BASE_TIME for record in records)
    return wrap(compress(pack(records)), len(records), attributes, producer, latest)


def unpack(data: bytes, partition: int = 0) -> list[Record]:
    def text(field: bytes | None) -> str | None:
        return None if field is None else bytes(field).decode(errors="surrogateescape")

    records, batches = [], MemoryRecords(data)
    while batches.has_next():
        each = batches.next_batch()
        assert each.validate_crc()
        for one in each:
            headers = tuple((name, text(value)) for name, value in one.headers)
            content = text(one.value), text(one.key), headers
            records.append(Record(*content, one.timestamp, partition, one.offset))
    return records
