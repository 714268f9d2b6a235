"""The recipes in deploy/, as shipped, while the daemon is away for a minute."""

import re
import socket
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from brokers import BUILT, Broker
from harness import ROOT
from programs import Program, bodies

# Both recipes name this port.
pytestmark = pytest.mark.xdist_group("port 9092")

OUTAGE_SECONDS = 60
LINES_AT_ONCE = 200

# What Debian's /etc/rsyslog.conf does, with a socket of its own.
RSYSLOG_CONF = """\
global(workDirectory="/var/spool/rsyslog")
module(load="imuxsock" SysSock.Name="{directory}/log")
include(file="{recipe}")
"""
# Runs a command with the directory $0 as /var/spool.
WITH_SPOOL = "unshare", "--mount", "sh", "-c", 'mount --bind "$0" /var/spool && exec "$@"'


class Shipper(Program):
    """It is given numbered lines, and sends them to `log`."""

    log: str
    record: str  # A pattern, which captures the number.
    written = 0

    def write(self, lines: list[str]) -> None:
        raise NotImplementedError

    def feed(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self.write([f"line {self.written + number} ends" for number in range(LINES_AT_ONCE)])
            self.written += LINES_AT_ONCE
            time.sleep(0.1)

    def delivered(self, broker: Broker) -> list[int]:
        found = map(re.compile(self.record).fullmatch, bodies(broker, self.log))
        return [int(each[1]) for each in found if each]

    def await_all(self, broker: Broker) -> list[int]:
        """Requires every line. Returns their numbers in the log's order, with any repeats."""
        self.wait_until(lambda: set(self.delivered(broker)) == set(range(self.written)))
        return self.delivered(broker)


class Rsyslog(Shipper):
    log = "syslog"
    # The whole record, since rsyslog also sends complaints that quote lines.
    record = r"<14>1 \S+ \S+ app - - - +line (\d+) ends\n?"

    def __init__(self, directory: Path) -> None:
        self._socket = directory / "log"
        config, unpacked = directory / "rsyslog.conf", BUILT / "rsyslog/usr"
        recipe = ROOT / "deploy/rsyslog/firmlog.conf"
        config.write_text(RSYSLOG_CONF.format(directory=directory, recipe=recipe))
        (modules,) = unpacked.glob("lib/*/rsyslog")
        flags = "-n", "-iNONE", f"-f{config}", f"-M{modules}"
        spool = directory / "spool"
        (spool / "rsyslog").mkdir(parents=True)
        program = unpacked / "sbin/rsyslogd"
        super().__init__(directory / "rsyslog", *WITH_SPOOL, spool, program, *flags)

    def write(self, lines: list[str]) -> None:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            self.wait_until(lambda: sender.connect_ex(str(self._socket)) == 0)
            for line in lines:
                sender.send(f"<14>app: {line}".encode())


class Collector(Shipper):
    log = "otel"
    record = r'"line (\d+) ends"'

    def __init__(self, directory: Path) -> None:
        self._file = directory / "app.log"
        super().__init__(
            directory / "collector",
            BUILT / "collector",
            f"--config={ROOT}/deploy/opentelemetry/collector.yaml",
            "--feature-gates=stanza.synchronousLogEmitter",
            STATE_DIRECTORY=str(directory / "state"),
            LOG_FILES=str(self._file),
        )

    def write(self, lines: list[str]) -> None:
        with self._file.open("a") as file:
            file.writelines(f"{line}\n" for line in lines)


@pytest.fixture
def broker() -> Iterator[Broker]:
    with Broker("--kafka-listen=127.0.0.1:9092") as running:
        for kind in (Rsyslog, Collector):
            running.cli("create", kind.log)
        yield running


def begin_outage(shipper: Shipper, broker: Broker) -> None:
    """Kills the daemon while lines are on their way to it."""
    shipper.feed(1)
    shipper.await_all(broker)
    with broker.paused():
        shipper.feed(1)
        broker.kill()


def ship_through_outage(shipper: Shipper, broker: Broker) -> list[int]:
    begin_outage(shipper, broker)
    shipper.feed(OUTAGE_SECONDS)
    broker.start()
    shipper.feed(5)
    return shipper.await_all(broker)


def restart_in_outage(shipper: Shipper, broker: Broker, end: Callable[[], None]) -> list[int]:
    begin_outage(shipper, broker)
    shipper.feed(5)
    end()
    shipper.start()
    shipper.feed(2)
    broker.start()
    return shipper.await_all(broker)


def test_rsyslog_loses_nothing(broker: Broker, tmp_path: Path) -> None:
    with Rsyslog(tmp_path) as rsyslog:
        delivered = ship_through_outage(rsyslog, broker)
    print(f"{rsyslog.written:,} lines, {len(delivered) - rsyslog.written} repeated")


def test_rsyslog_may_be_restarted_meanwhile(broker: Broker, tmp_path: Path) -> None:
    with Rsyslog(tmp_path) as rsyslog:
        delivered = restart_in_outage(rsyslog, broker, rsyslog.stop)
    print(f"{rsyslog.written:,} lines, {len(delivered) - rsyslog.written} repeated")


def test_the_collector_sends_each_line_once_and_in_order(broker: Broker, tmp_path: Path) -> None:
    with Collector(tmp_path) as collector:
        assert ship_through_outage(collector, broker) == list(range(collector.written))
    print(f"{collector.written:,} lines")


def test_the_collector_may_be_killed_meanwhile(broker: Broker, tmp_path: Path) -> None:
    with Collector(tmp_path) as collector:
        delivered = restart_in_outage(collector, broker, collector.kill)
    print(f"{collector.written:,} lines, {len(delivered) - collector.written} repeated")
