"""Each of a store's files is deleted or cut short, while it is stopped and while it runs."""

import os
import random
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import grpc
import pytest

from firmlog.v1 import firmlog_pb2 as pb
from harness import eventually
from victim import Ledger, Rpc, Victim, error_of, fill

FILES = [
    "store",
    "archive/*-1-0.log",
    "journal/control",
    "journal/micro-log",
    "journal/pages-0000",
    *(f"journal/journal-{index:03}" for index in range(4)),
]


def replace(path: Path) -> None:
    """As a restore over a live store does: the same bytes in another file."""
    Path(shutil.copy(path, path.parent / "copy")).rename(path)


HARMS: dict[str, Callable[[Path], None]] = {
    "deleted": Path.unlink,
    "emptied": lambda path: os.truncate(path, 0),
    "halved": lambda path: os.truncate(path, path.stat().st_size // 2),
}


# The journal's files that hold no entry yet are all alike.
@pytest.fixture(
    params=[*FILES[:-2], *(pytest.param(n, marks=pytest.mark.long) for n in FILES[-2:])]
)
def name(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture
def cases(seed: int, long: bool, request: pytest.FixtureRequest) -> list[list[str]]:
    """Media and harms for one file: all of them, or in the short form one."""
    every = [[medium, harm] for medium in ("block", "emulated") for harm in HARMS]
    return every if long else [random.Random(f"{seed} {request.node.name}").choice(every)]


def path_of(daemon: Victim, pattern: str) -> Path:
    (path,) = daemon.data.glob(pattern)
    return path


def stock(daemon: Victim) -> Ledger:
    """Leaves the daemon running, with records in the archive and later ones in the journal."""
    daemon.start()
    ledger = Ledger(daemon)
    ledger.append(Rpc(daemon), 50)
    daemon.stop()
    expected = {path_of(daemon, name) for name in (*FILES, "watermark", "watermark.live")}
    assert {daemon.data / name for name in contents(daemon)} == expected
    daemon.start()
    ledger.append(Rpc(daemon), 5)
    return ledger


def contents(daemon: Victim) -> dict[str, int]:
    # The scrub's hint appears after a second, and may be lost at no cost.
    files = (path for path in daemon.data.rglob("*") if path.is_file() and path.name != "scrub")
    return {str(path.relative_to(daemon.data)): hash(path.read_bytes()) for path in files}


def check_refused(daemon: Victim, name: str) -> None:
    """A start must name the damage, and leave the store as it is."""
    before = contents(daemon)
    assert not daemon.try_start()
    # Without its control file, a journal looks as if it were not mounted.
    unmounted = name == "journal/control" and name not in before
    assert daemon.exit_code == (1 if unmounted else 3)
    named = 'log "ledger"' if name.startswith("archive") else str(daemon.data / name)
    assert named in daemon.output()
    assert contents(daemon) == before


def intact_records(ledger: Ledger, records: Iterator[pb.Record]) -> int:
    """Counts them up to any report of damage."""
    count = 0
    try:
        for count, record in enumerate(records, 1):
            assert (record.lsn, record.body) == (count, ledger.body(count))
    except grpc.RpcError as failure:
        error = error_of(failure)
        assert (error.reason, error.actual) == (pb.REASON_CORRUPT, count + 1)
    else:
        assert count == ledger.acknowledged
    return count


def check_goes_on(daemon: Victim, ledger: Ledger, kept_from: int) -> None:
    """A start must name the loss, and the log must keep and take later records."""
    daemon.start()
    assert 'log "ledger"' in daemon.output()
    rpc = Rpc(daemon)
    ledger.append(rpc, 5)
    assert intact_records(ledger, rpc.read(log="ledger")) < 50
    later = [(record.lsn, record.body) for record in rpc.read(log="ledger", from_lsn=kept_from)]
    assert later == [(n, ledger.body(n)) for n in range(kept_from, ledger.acknowledged + 1)]
    daemon.stop()


def test_while_stopped(name: str, cases: list[list[str]]) -> None:
    for medium, harm in cases:
        for end in Victim.stop, Victim.kill:
            print(medium, harm, end.__name__)
            with Victim(medium) as daemon:
                ledger = stock(daemon)
                end(daemon)
                HARMS[harm](path_of(daemon, name))
                # Without its only file, an archive looks as if it were not mounted.
                if name.startswith("archive") and harm != "deleted":
                    check_goes_on(daemon, ledger, kept_from=56)
                else:
                    check_refused(daemon, name)
                assert daemon.tool("verify").returncode != 0
                if name == "store":
                    assert b"/store" in daemon.tool("repair").stdout
                    daemon.start()
                    ledger.check()


def test_repair_takes_no_identity_from_another_stores_journal() -> None:
    with Victim() as daemon, Victim() as other:
        for each in daemon, other:
            stock(each)
            each.stop()
        for name in "store", "archive/*-1-0.log":
            path_of(daemon, name).unlink()
            before = contents(daemon), contents(other)
            assert daemon.tool("repair", f"--journal={other.data}/journal").returncode != 0
            assert (contents(daemon), contents(other)) == before


def test_while_running(name: str, cases: list[list[str]]) -> None:
    for medium, harm in cases:
        print(medium, harm)
        with Victim(medium) as daemon:
            ledger = stock(daemon)
            HARMS[harm](path_of(daemon, name))
            rpc = Rpc(daemon)
            if name.startswith("journal"):
                ledger.try_append(rpc)
                # It must not go on acknowledging what the next start will not find.
                assert daemon.await_exit() in (1, 3)
                assert str(daemon.data / "journal") in daemon.output()
            else:
                count = intact_records(ledger, rpc.read(log="ledger"))
                assert (count == ledger.acknowledged) == (name == "store")
                ledger.append(rpc, 1)
                assert daemon.terminate() == 0
            if name.startswith("archive"):
                check_goes_on(daemon, ledger, kept_from=56)
            else:
                check_refused(daemon, name)
            assert daemon.tool("verify").returncode != 0


@pytest.mark.parametrize("harm", [Path.unlink, replace])
def test_a_journal_file_taken_from_a_running_daemon_costs_no_record(
    medium: str, harm: Callable[[Path], None]
) -> None:
    with Victim(medium) as daemon:
        ledger = stock(daemon)
        path = daemon.data / "journal/journal-000"
        harm(path)
        rpc = Rpc(daemon)
        for _ in range(20):
            ledger.try_append(rpc)
        assert daemon.await_exit() == 3
        assert str(path) in daemon.output()
        assert daemon.tool("repair").returncode == 0
        daemon.start()
        ledger.check(uncertain=1)


def test_sigbus_from_a_journal_that_was_cut_short() -> None:
    with Victim("emulated") as daemon:
        ledger = stock(daemon)
        with daemon.paused():
            for name in "control", "journal-000":
                os.truncate(daemon.data / "journal" / name, 0)
        assert ledger.try_append(Rpc(daemon))
        assert daemon.await_exit() == 1
        assert "SIGBUS" in daemon.output()
        assert str(daemon.data / "journal") in daemon.output()
        check_refused(daemon, "journal/control")


def test_sigbus_from_a_page_that_cannot_be_had_costs_no_record(volume: Path) -> None:
    """A hole in the journal of a full disk stands in for a media error."""
    with Victim("emulated", f"--journal={volume}/journal") as daemon:
        daemon.start()
        ledger = Ledger(daemon)
        rpc = Rpc(daemon)
        ledger.append(rpc, 50)
        with daemon.paused():
            hole = "--punch-hole", "--offset=1MiB", "--length=1MiB"
            subprocess.check_call(["fallocate", *hole, volume / "journal/journal-000"])
            filler = fill(volume)
        eventually(lambda: ledger.try_append(rpc, 10))
        assert daemon.await_exit() == 1
        assert "SIGBUS" in daemon.output()
        assert not daemon.try_start()
        assert daemon.exit_code == 1
        cause = "it has a media error or has lost its space"
        assert f"{volume}/journal/journal-000: {cause}" in daemon.output()
        filler.unlink()
        daemon.start()
        ledger.check()
