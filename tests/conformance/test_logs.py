"""Managing logs and cursors, and connecting."""

import time

import pytest

from harness import Daemon, Driver, RefusedError, reserve_port
from steps import batch, bodies, fails


def test_life_of_a_log(client: Driver) -> None:
    settings = {
        "index_keys": True,
        "max_age_seconds": 3600,
        "max_bytes": 1 << 40,
        "when_full": "refuse",
        "trim_consumed": True,
        "forget_keys": True,
    }
    created = client.create_log(log="b:1._-", settings=settings).log
    assert (created.name, created.first_lsn, created.next_lsn) == ("b:1._-", 1, 1)
    assert abs(created.created_unix_nanos - time.time_ns()) < 600e9
    assert {name: created.settings[name] for name in settings} == settings
    with fails("log_exists", actual=created.id):
        client.create_log(log=created.name)

    stored = client.append(log=created.name, records=batch(b"1", b"2", key=b"k"))
    log = client.describe_log(log=created.name, log_id=created.id).log
    assert (log.id, log.next_lsn, log.key_count) == (stored.log_id, 3, 1)
    assert log.last_append_unix_nanos == stored.time_unix_nanos
    assert log.stored_bytes > 0
    assert (log.disk_bytes > 0, log.tiered_bytes) == (True, 0)

    # A zero that is present clears a setting; what is absent stays.
    changed = client.update_log(log=log.name, max_age_seconds=0, trim_consumed=False).log.settings
    assert (changed.max_age_seconds, changed.trim_consumed) == (0, False)
    assert (changed.max_bytes, changed.when_full) == (1 << 40, "refuse")
    assert changed.forget_keys
    assert not client.update_log(log=log.name, forget_keys=False).log.settings.forget_keys

    assert client.update_log(log=log.name, is_protected=True).log.settings.is_protected
    with fails("protected"):
        client.delete_log(log=log.name)
    client.update_log(log=log.name, is_protected=False)
    with fails("log_replaced", actual=log.id):
        client.delete_log(log=log.name, log_id=log.id + 1)
    client.delete_log(log=log.name)
    with fails("log_not_found"):
        client.describe_log(log=log.name)


def test_info_and_listing(client: Driver) -> None:
    for name in "b2", "c", "b1":
        client.create_log(log=name)
    client.append(log="a", records=batch(b"1", b"2"))
    assert [log.name for log in client.list_logs().logs] == ["a", "b1", "b2", "c"]
    assert [log.name for log in client.list_logs(prefix="b").logs] == ["b1", "b2"]
    assert not client.list_logs(prefix="z").logs
    info = client.get_info()
    assert (info.medium, info.survives) == ("emulated", "process crash")
    assert (info.log_count, info.appended_batches, info.appended_records) == (4, 1, 2)
    assert info.journal_bytes == 16 << 20
    assert info.version
    assert info.store_id
    assert not info.member
    assert not info.refusal


def test_bad_names(client: Driver) -> None:
    for name in "", "-a", "a b", "a/b", "a\n", "a\0", "é", "~a", "a" * 129:
        with fails("invalid_argument"):
            client.create_log(log=name)
        with fails("invalid_argument"):
            client.append(log=name, records=batch(b"x"))
    with fails("invalid_argument"):
        client.set_cursor(log="a", cursor="a b", next_lsn=1)
    with fails("invalid_argument"):
        client.open_writer(writer="w", log="a", producer="a b")
    client.create_log(log="a" * 128)
    client.open_writer(writer="w", log="a" * 128, producer="p" * 128)
    assert client.append(writer="w", records=batch(b"x")).last_lsn == 1


def test_cursors_and_trimming(client: Driver) -> None:
    client.append(log="a", records=batch(b"1", b"2", b"3", b"4"))
    cursor = client.set_cursor(log="a", cursor="c", next_lsn=2, expected_next_lsn=0, holds=True)
    assert cursor.cursor == {"name": "c", "next_lsn": 2, "holds": True, "lag": 3}
    with fails("conflict", actual=2):
        client.set_cursor(log="a", cursor="c", next_lsn=3, expected_next_lsn=0)
    with fails("out_of_range", actual=5):
        client.set_cursor(log="a", cursor="c", next_lsn=6)
    assert client.set_cursor(log="a", cursor="c", next_lsn=3, expected_next_lsn=2).cursor.holds
    assert client.get_cursor(log="a", cursor="c").cursor.next_lsn == 3
    assert bodies(client, "a", cursor="c") == [b"3", b"4"]

    client.set_cursor(log="a", cursor="b", next_lsn=1)
    listed = client.list_cursors(log="a").cursors
    assert [(c.name, c.next_lsn, c.holds) for c in listed] == [("b", 1, False), ("c", 3, True)]
    assert client.trim(log="a", before_lsn=5) == {"first_lsn": 3, "held_by": "c"}
    assert client.describe_log(log="a").log.held_by == "c"
    assert not client.set_cursor(log="a", cursor="c", next_lsn=3, holds=False).cursor.holds
    assert client.trim(log="a", before_lsn=4).first_lsn == 4
    client.delete_cursor(log="a", cursor="c")
    with fails("cursor_not_found"):
        client.get_cursor(log="a", cursor="c")


def test_unix_address(driver: Driver, daemon: Daemon) -> None:
    driver.connect(address=daemon.address("unix"))
    driver.create_log(log="a")
    driver.append(log="a", records=batch(b"x"))
    assert bodies(driver, "a") == [b"x"]
    driver.close()


def test_endpoints_are_tried_in_turn(client: Driver, daemon: Daemon, address: str) -> None:
    with reserve_port() as holder:
        dead = f"127.0.0.1:{holder.getsockname()[1]},ring:{daemon.directory}/none"
        client.connect(address=f"{dead}, {address}")
        client.append(log="a", records=batch(b"x"))
        assert bodies(client, "a") == [b"x"]


def test_addresses_as_people_type_them(driver: Driver, daemon: Daemon) -> None:
    for good in f" {daemon.tcp} ,\t{daemon.tcp}\n", f"unix://{daemon.socket}":
        driver.connect(address=good)
    driver.close()
    causes = {
        "an entry is empty": [f"{daemon.tcp},", f"{daemon.tcp},,{daemon.tcp}", " "],
        "not ASCII": [f"\ufeff{daemon.tcp}", f"\u201c{daemon.tcp}\u201d"],
        "a URL": [f"http://{daemon.tcp}", f"grpc://{daemon.tcp}", "unix://"],
        "a path needs unix:": [str(daemon.socket), f"UNIX:{daemon.socket}"],
        "only commas": [f"{daemon.tcp} {daemon.tcp}", f"{daemon.tcp};{daemon.tcp}"],
        "no host": ["7420", ":7420"],
        "no port": ["127.0.0.1", "localhost", "[::1]"],
        "in brackets": ["::1", "::1:7420", "fe80::1:7420"],
        "its port is not": ["127.0.0.1:99999", "127.0.0.1:0", "127.0.0.1:", "127.0.0.1:http"],
        "its host has": [f'"{daemon.tcp}"', f"user@{daemon.tcp}"],
        "not expanded": ["unix:~/socket", "ring:$HOME/socket"],
        "a space follows": [f"unix: {daemon.socket}"],
    }
    for cause, addresses in causes.items():
        for bad in addresses:
            with pytest.raises(RefusedError, match=cause) as raised:
                driver.connect(address=bad)
            assert raised.value.error.reason == "invalid_argument"
