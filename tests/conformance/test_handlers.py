"""One query serves the records of every logging handler."""

import json
import re
from collections.abc import Callable
from datetime import datetime, timezone

import pytest

from harness import LANGUAGES, Daemon, Driver
from steps import read

LEVELS = {
    "debug": "DEBUG",
    "info": "INFO",
    "warning": "WARN",
    "error": "ERROR",
    "critical": "ERROR+4",
}


@pytest.mark.parametrize("language", sorted({"go", "python"}.intersection(LANGUAGES)))
def test_the_shape_of_a_record(
    language: str, driver_of: Callable[[str], Driver], daemon: Daemon
) -> None:
    driver = driver_of(language)
    driver.connect(address=daemon.tcp)
    driver.create_log(log="a")
    fields = {"item": {"ids": [7, None]}, "level": "high", "trace": 'é "<\n'}
    for level in LEVELS:
        driver.log_message(log="a", logger="shop", level=level, message="100%", fields=fields)
        driver.flush()
    driver.log_message(log="a", logger="shop", level="info", message="€" * 400_000, fields={"n": 1})
    driver.flush()
    *records, large = read(driver, "a")
    driver.close()

    for record, level in zip(records, LEVELS.values(), strict=True):
        headers = [(header.name, header.value) for header in record.headers]
        assert headers == [("level", level.encode()), ("logger", b"shop")]
        (time,) = re.findall(r'^{"time":"([-\d]{10}T[:\d]{8}\.\d{6})Z",', record.body.decode())
        written = datetime.fromisoformat(time).replace(tzinfo=timezone.utc)
        assert abs(written.timestamp() - record.time_unix_nanos / 1e9) < 600
        assert record.body.decode().endswith(
            f'Z","level":"{level}","msg":"100%",'
            '"item":{"ids":[7,null]},"level_":"high","trace":"é \\"<\\n"}'
        )
    cut = json.loads(large.body)
    del cut["time"]
    assert cut == {"level": "INFO", "msg": "€" * 21845, "n": 1, "truncated": 1_200_068}
