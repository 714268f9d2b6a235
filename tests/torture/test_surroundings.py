"""A full filesystem, few descriptors, closed standard streams and a clock that steps back."""

import contextlib
import itertools
import os
import re
import resource
import socket
import time
from pathlib import Path

import pytest

from firmlog.v1 import firmlog_pb2 as pb
from harness import eventually
from jobs import Jobs, RefusalError
from victim import MIB, Ledger, Rpc, Victim, fill


def test_kills_on_a_full_filesystem(volume: Path, medium: str, long: bool) -> None:
    """tests/server/full_disk_test.cc has what works on a full disk, ext4 included."""
    with Victim(medium, f"--data={volume}/data") as daemon:
        daemon.start()
        ledger = Ledger(daemon, size=1000)
        for _ in range(20 if long else 2):
            ledger.append(Rpc(daemon), 200)
            filler = fill(volume)
            # These are acknowledged while the archive has no room for them.
            for _ in range(10):
                ledger.try_append(Rpc(daemon), 20)
            daemon.restart()
            ledger.check()
            ledger.await_refusal(Rpc(daemon), pb.REASON_DISK_FULL)
            daemon.restart()
            assert "the disk is full" in daemon.output().partition(" ready\n")[0]
            filler.unlink()
            ledger.await_room(Rpc(daemon))
        ledger.check()


def test_a_filesystem_with_no_inode_left(volume: Path, medium: str) -> None:
    with Victim(medium, f"--data={volume}/data") as daemon:
        daemon.start()
        ledger = Ledger(daemon)
        with contextlib.suppress(OSError):
            for number in range(64):
                (volume / f"inode-{number}").touch()
        ledger.await_refusal(Rpc(daemon), pb.REASON_DISK_FULL)
        daemon.restart()
        ledger.check()
        for path in volume.glob("inode-*"):
            path.unlink()
        ledger.await_room(Rpc(daemon))
        daemon.stop()
        daemon.start()
        ledger.check()


def test_a_filesystem_too_full_for_a_new_store(volume: Path, medium: str) -> None:
    with Victim(medium, f"--data={volume}/data") as daemon:
        filler = fill(volume)
        for room in 0, MIB, 4 * MIB, 8 * MIB, 16 * MIB:  # At last, enough for the journal alone.
            os.truncate(filler, filler.stat().st_size - room)
            assert not daemon.try_start()
            assert daemon.exit_code == 1
            assert "a new store needs 36MiB" in daemon.output()
            assert not (volume / "data").exists()
        filler.unlink()
        daemon.start()
        Ledger(daemon).append(Rpc(daemon))


@pytest.mark.parametrize("journal", ["16MiB", pytest.param("256MiB", marks=pytest.mark.long)])
def test_any_limit_on_descriptors_is_refused_or_works(journal: str, long: bool) -> None:
    with Victim("block", f"--journal-size={journal}", parent="/dev/shm") as daemon:
        daemon.start()
        ledger = Ledger(daemon)
        Rpc(daemon).CreateLog(log="ringed")
        daemon.stop()
        outcomes = set()
        # With fewer than 4, the dynamic loader cannot open a library.
        for limit in range(4, 140, 1 if long else 9):
            daemon.wrapper = "prlimit", f"--nofile={limit}"
            outcomes.add(started := daemon.try_start())
            if started:
                ledger.append(Rpc(daemon))
                daemon.ask("ring", "append", "ringed", "x")
                daemon.stop()
            else:
                assert daemon.exit_code == 1, limit
                assert "open files" in daemon.output(), limit
        assert outcomes == {False, True}
        daemon.start()
        ledger.check()


def test_the_least_memory_that_it_accepts_is_enough() -> None:
    with Victim() as daemon:
        for resource_name in "as", "data":
            daemon.wrapper = "prlimit", f"--{resource_name}={300 * MIB}", f"--stack={8 * MIB}"
            assert not daemon.try_start()
            size, unit = re.findall(r"needs ([\d.]+)([MG])iB", daemon.output())[0]
            needed = int(size) if unit == "M" else int((float(size) + 0.05) * 1024)
            daemon.wrapper = "prlimit", f"--{resource_name}={needed * MIB}", f"--stack={8 * MIB}"
            daemon.start()
            ledger = Ledger(daemon, resource_name)
            ledger.append(Rpc(daemon), 100)
            daemon.ask("ring", "append", resource_name, "x")
            daemon.stop()


def test_a_ring_is_told_that_descriptors_have_run_out() -> None:
    with Victim() as daemon, contextlib.ExitStack() as stack:
        daemon.wrapper = "prlimit", "--nofile=200"
        daemon.start()
        with pytest.raises(RefusalError) as refusal:
            Jobs(daemon, stack).rings(range(200))
        assert "limit on open files" in refusal.value.error.message


def test_descriptors_run_out_while_it_runs(medium: str) -> None:
    with Victim(medium) as daemon:
        daemon.start()
        ledger = Ledger(daemon)
        rpc = Rpc(daemon)
        rpc.GetInfo()
        usual = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (3, usual[1]))
        assert "Too many open files" in ledger.await_refusal(rpc, pb.REASON_LIMIT_REACHED).message
        assert not rpc.GetInfo().disk_full
        eventually(lambda: "Too many open files" in daemon.output())
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, usual)
        ledger.await_room(rpc)
        daemon.restart()
        ledger.check()


def is_listening(daemon: Victim) -> bool:
    assert daemon.exit_code is None
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(daemon.socket)) == 0


@pytest.mark.parametrize("closing", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_standard_streams(closing: str) -> None:
    with Victim("emulated", "--listen=off") as bare, Victim("emulated") as daemon:
        for each in bare, daemon:
            each.wrapper = "sh", "-c", f'exec "$@" {closing}', "sh"
            each.launch()
            eventually(lambda: is_listening(each))  # noqa: B023
            each.ask("unix", "info")
            # Whatever else had one of these numbers would get the daemon's messages.
            for number in range(3):
                target = os.readlink(f"/proc/{each.pid}/fd/{number}")
                was_closed = ["<&-", ">&-", "2>&-"][number] in closing.split()
                assert target == "/dev/null" or not was_closed
        ledger = Ledger(daemon)
        ledger.append(Rpc(daemon), 10)
        daemon.stop()
        daemon.wrapper = ()
        daemon.start()
        ledger.check()


def set_clock(daemon: Victim, hours: int) -> None:
    """Sets the daemon's wall clock, and no other, off by so much."""
    (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    setting = daemon.directory / "clock"
    (daemon.directory / "next").write_text(f"{hours:+}h\n")
    (daemon.directory / "next").rename(setting)
    daemon.wrapper = (
        "env",
        f"LD_PRELOAD={library}",
        f"FAKETIME_TIMESTAMP_FILE={setting}",
        "FAKETIME_NO_CACHE=1",
        "FAKETIME_DONT_FAKE_MONOTONIC=1",
    )


def test_a_clock_that_steps(medium: str) -> None:
    with Victim(medium) as daemon:
        # It stays ahead of the kernel's, against which the libraries' timed waits run.
        set_clock(daemon, 5)
        daemon.start()
        ledger = Ledger(daemon)
        Rpc(daemon).CreateLog(log="aged", settings={"max_age_seconds": 60})
        Rpc(daemon).CreateLog(log="sized", settings={"max_bytes": 1})
        Rpc(daemon).Append(log="aged", records=[{}])
        ledger.append(Rpc(daemon))
        for hours, end in (4, None), (3, daemon.kill), (2, daemon.stop), (0, daemon.kill):
            set_clock(daemon, hours)
            if end:
                end()
                daemon.start()
            ledger.append(Rpc(daemon))
        rpc = Rpc(daemon)
        # Timers still run, and age does not go negative.
        rpc.Append(log="sized", records=[{}, {}])
        eventually(lambda: rpc.DescribeLog(log="sized").log.first_lsn == 2)
        assert rpc.DescribeLog(log="aged").log.first_lsn == 1
        set_clock(daemon, 6)
        ledger.append(rpc)
        # Nor does a step forward age anything, while the janitor runs or at a start.
        rpc.Append(log="sized", records=[{}])
        eventually(lambda: rpc.DescribeLog(log="sized").log.first_lsn == 3)
        assert rpc.DescribeLog(log="aged").log.first_lsn == 1
        daemon.kill()
        daemon.start()
        rpc = Rpc(daemon)
        rpc.Append(log="sized", records=[{}])
        eventually(lambda: rpc.DescribeLog(log="sized").log.first_lsn == 4)
        assert rpc.DescribeLog(log="aged").log.first_lsn == 1

        ledger.check()
        times = [record.time_unix_nanos for record in rpc.read(log="ledger")]
        assert times[0] > time.time_ns() + 4 * 3600 * 10**9, "the clock was not faked"
        assert all(a <= b for a, b in itertools.pairwise(times))
        assert times[-2] < times[-1]
        for moment in times:
            found = [record.lsn for record in rpc.read(log="ledger", since_unix_nanos=moment)]
            assert found == list(range(times.index(moment) + 1, len(times) + 1))
        daemon.stop()
