"""Records written in each language, read in all of them."""

import random
from collections.abc import Callable
from typing import Any

from harness import LANGUAGES, TRANSPORTS, Daemon, Driver
from steps import content, read, submit

AWKWARD: list[dict[str, Any]] = [
    {},
    {"body": b"\0"},
    {"body": bytes(range(256))},
    {"body": b"\xff\xfe not UTF-8\r\n"},
    {"body": "naïve 日本語 🦊".encode()},
    {"key": b"\0\xff"},
    {"key": bytes(range(256)), "body": b"every byte"},
    {"key": b"\x80" * 65535, "writer_time_unix_nanos": 0},
    {"key": b"\x80" * 65536, "writer_time_unix_nanos": -1, "headers": [{"name": "n"}]},
    {"headers": [{"name": "empty"}]},
    {"headers": [{"name": name, "value": name.encode() + b"\0"} for name in "zaAz"]},
    {"headers": [{"name": " ~" + "n" * 253, "value": b"\x80" * 65535}], "key": b"k", "body": b"b"},
    {"headers": [{"name": str(n), "value": bytes([n])} for n in range(64)]},
]


def random_record(source: random.Random) -> dict[str, Any]:
    def some(limit: int) -> bytes:
        return source.randbytes(source.choice([0, source.randrange(limit)]))

    headers = [{"name": f"h{n}", "value": some(40)} for n in range(source.choice([0, 0, 1, 3]))]
    time = source.choice([{}, {"writer_time_unix_nanos": source.randrange(-(2**63), 2**63)}])
    return {"body": some(2000), "key": some(600), "headers": headers, **time}


def test_every_client_reads_what_every_client_wrote(
    daemon: Daemon, driver_of: Callable[[str], Driver]
) -> None:
    source = random.Random(1)
    records = AWKWARD + [random_record(source) for _ in range(50)]
    daemon.cli("create", "a")
    checksums = set()
    for language in LANGUAGES:
        for transport in TRANSPORTS:
            writer = driver_of(language)
            writer.connect(address=daemon.address(transport))
            producer = f"{language}-{transport}"
            writer.open_writer(writer="w", log="a", producer=producer)
            for record in records:
                submit(writer, writer="w", records=[record])
            writer.append(writer="w", records=records)
            checksums.add(writer.get_producer(log="a", producer=producer).checksum)
    # The daemon's own evidence that every client sent the same bytes.
    assert len(checksums) == 1
    assert checksums != {0}

    expected = list(map(content, records)) * 2 * len(LANGUAGES) * len(TRANSPORTS)
    stamps = set()
    for language in LANGUAGES:
        stored = read(driver_of(language), "a")
        assert list(map(content, stored)) == expected, language
        stamps.add(tuple((record.lsn, record.time_unix_nanos) for record in stored))
        driver_of(language).close()
    assert len(stamps) == 1
