"""Every client on both transports, each loading a log of its own."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

from harness import LANGUAGES, TRANSPORTS, Daemon, Driver
from victim import Rpc

_LOADS: dict[str, dict[str, Any]] = {
    "writer": {"threads": 1, "window": 20, "use_writer": True},
    "pipelined": {"threads": 1, "window": 20},
    "blocking": {"threads": 1, "window": 1},
}


class Crowd:
    def __init__(self, drivers: dict[tuple[str, str], Driver]) -> None:
        self._drivers = drivers
        self._logs: dict[str, Driver] = {}

    def connect(self, daemon: Daemon) -> None:
        self._daemon = daemon
        for (_, transport), driver in self._drivers.items():
            driver.connect(address=daemon.address(transport), timeout_ms=120_000)

    def start(self, prefix: str) -> None:
        self._logs = {"-".join((prefix, *key)): driver for key, driver in self._drivers.items()}
        for log, driver in self._logs.items():
            driver.create_log(log=log)
            for load, fields in _LOADS.items():
                driver.start_load(load=f"{log}:{load}", log=log, **fields)

    def await_progress(self) -> None:
        """Waits until each of the clients has stored another record."""
        rpc = Rpc(self._daemon)
        before = {log.name: log.next_lsn for log in rpc.ListLogs().logs if log.name in self._logs}
        for log, lsn in before.items():
            next(rpc.read(log=log, from_lsn=lsn, follow=True, limit=1))

    def stop(self) -> dict[str, Counter[bytes]]:
        """Returns, for each log, how many records each thread had acknowledged."""
        logs: dict[str, Counter[bytes]] = {log: Counter() for log in self._logs}
        for load in _LOADS:
            for log, driver in self._logs.items():
                driver.send("stop_load", load=f"{log}:{load}")
            for log, driver in self._logs.items():
                for thread, count in enumerate(driver.receive().counts):
                    logs[log][f"{log}:{load} {thread}".encode()] = count
        return logs


def check_log(daemon: Daemon, log: str, acknowledged: Counter[bytes]) -> None:
    """Requires just the acknowledged records, once each and in each thread's order."""
    seen: Counter[bytes] = Counter()
    for lsn, record in enumerate(Rpc(daemon).read(log=log), 1):
        thread, _, number = record.body.rpartition(b" ")
        assert (record.lsn, int(number)) == (lsn, seen[thread]), thread
        seen[thread] += 1
    assert seen == acknowledged


@contextlib.contextmanager
def gather() -> Iterator[Crowd]:
    with contextlib.ExitStack() as stack:
        drivers = {}
        # Python's two APIs share all that a restart touches.
        for language in (name for name in LANGUAGES if name != "asyncio"):
            for transport in TRANSPORTS:
                driver = drivers[language, transport] = Driver(language)
                stack.callback(driver.quit)
        try:
            yield Crowd(drivers)
        except BaseException:
            for driver in drivers.values():
                driver.in_step = False  # Or it would wait out its deadline.
            raise
