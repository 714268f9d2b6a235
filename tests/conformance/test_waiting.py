"""A daemon that is frozen or out of reach holds nothing up for ever."""

import socket
import time

import pytest

from harness import Daemon, Driver
from relay import Relay
from steps import batch, bodies, connect_briefly, fails, fill, read


@pytest.mark.parametrize("transport", ["grpc", "unix", "ring"])
def test_the_deadline_holds_against_a_frozen_daemon(
    driver: Driver, daemon: Daemon, transport: str
) -> None:
    fill(daemon, "a")
    connect_briefly(driver, daemon.address(transport))
    for name, options in ("plain", {}), ("keyed", {"key": b"k"}):
        driver.open_reader(reader=name, log="a", **options)
        driver.next(reader=name, count=1)
    with daemon.paused():
        for name in "plain", "keyed":
            with fails("deadline_exceeded"):
                driver.next(reader=name)
        with fails("deadline_exceeded"):
            read(driver, "a")
        with fails("deadline_exceeded"):
            driver.get_info(timeout_ms=30)
        with fails("deadline_exceeded"):
            driver.open_writer(writer="w", log="a", timeout_ms=30)
        with fails("deadline_exceeded", None):
            driver.set_cursor(log="a", cursor="c", next_lsn=1, timeout_ms=30)
        with fails("deadline_exceeded", "unknown" if transport == "ring" else None):
            driver.append(log="a", records=batch(b"x"), timeout_ms=30)
        with fails("unavailable"):
            driver.connect(address=daemon.address(transport), timeout_ms=100)


def test_a_slow_consumer_is_not_cut_off(driver: Driver, daemon: Daemon) -> None:
    count = fill(daemon, "a")
    connect_briefly(driver, daemon.tcp)
    driver.open_reader(reader="r", log="a")
    driver.next(reader="r", count=1)
    time.sleep(1.2)
    assert len(driver.next(reader="r").records) == count - 1
    driver.close()


def test_a_following_read_leaves_a_connection_that_went_silent(
    driver: Driver, daemon: Daemon
) -> None:
    daemon.cli("create", "a")
    daemon.cli("append", "a", "1")
    with Relay(daemon.tcp) as relay:
        connect_briefly(driver, relay.address)
        driver.open_reader(reader="r", log="a", follow=True)
        driver.next(reader="r", count=1)
        relay.cut()
        daemon.cli("append", "a", "2")
        assert driver.next(reader="r", count=1).records[0].body == b"2"
        driver.close()


def test_an_address_that_drops_packets_hides_no_other(driver: Driver, daemon: Daemon) -> None:
    daemon.cli("create", "a")
    # A listener whose queue is full answers nothing.
    hole = socket.create_server(("127.0.0.1", 0), backlog=0)
    with hole, socket.create_connection(hole.getsockname()):
        driver.connect(address=f"127.0.0.1:{hole.getsockname()[1]},{daemon.tcp}", timeout_ms=2000)
        assert bodies(driver, "a") == []
        driver.close()
