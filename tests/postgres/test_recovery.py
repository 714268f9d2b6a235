"""PostgreSQL recovers from a base backup and the log alone."""

import collections
import time

import pytest

from clusters import LOG, PROGRAM, SLOT
from group import running_group
from harness import PATIENCE_SECONDS, background, eventually, output
from world import insert, rows, write_wal

CLIENTS = 4
# Each client numbers its transactions, and pgbench logs those that it saw commit.
SCRIPT = r"""
\set n :n + 1
\set aid random(1, 100000)
begin;
update pgbench_accounts set abalance = abalance + 1 where aid = :aid;
insert into pgbench_history (tid, delta) values (:client_id, :n);
end;
"""


class Load:
    def __init__(self, world, primary):
        self.directory = world.directory
        self.primary = primary
        (self.directory / "script").write_text(SCRIPT)
        command = primary.command(
            *("pgbench", "-n", f"-c{CLIENTS}", "-T150", "-R2000", "-Dn=0", "-l"),
            *(f"--log-prefix={self.directory}/seen", f"-f{self.directory}/script", "postgres"),
        )
        self.process = world.enter_context(background(*command))

    def goes_on(self):
        def count():
            return int(self.primary.sql("select count(*) from pgbench_history"))

        goal = count() + 100
        eventually(lambda: count() > goal)

    def check(self, recovered):
        self.process.wait(PATIENCE_SECONDS)
        (log,) = self.directory.glob("seen.*")
        seen = collections.Counter(line.split()[0] for line in log.read_text().splitlines())
        assert len(seen) == CLIENTS
        assert seen.total() > 300
        for client, count in seen.items():
            query = f"select delta from pgbench_history where tid = {client} order by 1"
            kept = [int(n) for n in recovered.sql(query).split()]
            # One more may have been stored while its answer was on the way.
            assert kept in (list(range(1, count + 1)), list(range(1, count + 2)))
        assert recovered.sql("select sum(abalance) from pgbench_accounts") == recovered.sql(
            "select count(*) from pgbench_history"
        )


def loaded(world, primary):
    backup = world.back_up(primary)
    output(*primary.command("pgbench", "-iq", "postgres"))
    load = Load(world, primary)
    load.goes_on()
    return backup, load


@pytest.mark.every_version
def test_every_commit_outlasts_the_primary(world):
    # Both transports and two sizes of segment, at no cost in time.
    if world.version == "newest":
        world.server = world.daemon.address("grpc")
    primary = world.primary(16 if world.version == "debian" else 2)
    receiver = world.protect(primary)
    backup, load = loaded(world, primary)
    for _ in range(2):
        receiver.kill()
        receiver.start()
        load.goes_on()
        world.daemon.restart()
        load.goes_on()
    # What the daemon has not taken by now, it never gets.
    with world.daemon.paused():
        time.sleep(0.2)
        primary.destroy()
        receiver.kill()
        world.daemon.kill()
        world.daemon.start()
    load.check(world.recover(backup))


def test_every_commit_outlasts_the_leaders_of_a_group(world):
    group = world.enter_context(running_group())
    group.settle()
    world.server = group.address("grpc")
    primary = world.primary()
    receiver = world.protect(primary)
    backup, load = loaded(world, primary)
    group.leader.kill()
    load.goes_on()
    group.settle()
    eventually(
        lambda: group.leader.cli("--json", "cluster", "status").count(b'"in_sync":true') == 3
    )
    load.goes_on()
    group.leader.kill()
    primary.destroy()
    assert receiver.process.poll() is None
    receiver.kill()
    recovered = world.recover(
        backup,
        restore_command=f"{PROGRAM} --server {world.server} --timeout 1m restore {LOG} %f %p",
    )
    load.check(recovered)


@pytest.mark.every_version
def test_across_a_promotion(world):
    primary = world.primary()
    receiver = world.protect(primary)
    backup = world.back_up(primary)
    standby = world.cluster()
    standby.follow(primary)
    insert(primary, 1)
    eventually(lambda: rows(standby) == [1])
    primary.destroy()
    receiver.kill()
    standby.sql("select pg_promote()")
    world.protect(standby)
    insert(standby, 2)
    assert world.file("00000002.history") == (standby.data / "pg_wal/00000002.history").read_bytes()
    standby.destroy()
    recovered = world.recover(backup)
    assert rows(recovered) == [1, 2]
    assert recovered.segment().startswith("00000003")


def test_it_follows_a_standby_through_its_promotion(world):
    primary = world.primary()
    standby = world.cluster()
    standby.follow(primary)
    receiver = world.receiver(standby)
    receiver.says("streaming timeline 1")
    backup = world.back_up(primary)
    insert(primary, 1)
    eventually(lambda: rows(standby) == [1])
    standby.sql("select pg_promote()")
    receiver.says("streaming timeline 2")
    standby.require(SLOT)
    insert(standby, 2)
    standby.destroy()
    assert rows(world.recover(backup)) == [1, 2]


@pytest.mark.every_version
def test_to_points_in_time_and_on_from_each(world):
    first = world.primary()
    receiver = world.protect(first)
    backup = world.back_up(first)
    times = {}
    for n in 1, 2, 3:
        insert(first, n)
        times[n] = first.sql("select now()")
        write_wal(first, 1.2)
    first.destroy()

    def go_back(n, then):
        nonlocal receiver
        receiver.kill()
        cluster = world.recover(backup, recovery_target_time=times[n])
        assert rows(cluster) == list(range(1, n + 1))
        receiver = world.protect(cluster)
        assert "behind; the log keeps it" in receiver.output()
        insert(cluster, then)
        cluster.destroy()

    go_back(2, then=20)
    # It aims at timeline 2 and stops short of it, so the history's positions go back.
    go_back(1, then=10)
    assert rows(world.recover(backup)) == [1, 10]
    assert rows(world.recover(backup, recovery_target_timeline=2)) == [1, 2, 20]
    assert rows(world.recover(backup, recovery_target_timeline=1)) == [1, 2, 3]


def test_it_goes_on_after_a_switch_whose_zeros_never_came(world):
    first = world.primary(4)
    receiver = world.protect(first)
    backup = world.back_up(first)
    insert(first, 1)
    world.limit(3 << 19)
    first.sql("select pg_switch_wal()")
    receiver.says("trying again")
    first.destroy()
    receiver.kill()
    world.limit(None)
    second = world.recover(backup)
    second.sql("checkpoint")
    world.protect(second).says("00000\n")
    insert(second, 2)
    second.destroy()
    assert rows(world.recover(backup)) == [1, 2]


def test_a_standby_keeps_the_wal_that_only_it_has(world):
    primary = world.primary()
    receiver = world.receiver(primary)
    primary.wait_for_standby()
    primary.configure(restore_command=f"{PROGRAM} --server {world.server} restore {LOG} %f %p")
    standby = world.cluster()
    standby.follow(primary)
    primary.sql("select pg_switch_wal()")
    insert(primary, 1)
    eventually(lambda: world.run("trim", LOG, "--before", primary.segment()).returncode == 0)
    receiver.kill()
    insert(primary, 2)
    eventually(lambda: rows(standby) == [1, 2])
    primary.destroy()
    # It starts from a checkpoint in a segment that has been trimmed.
    standby.kill()
    standby.start()
    standby.sql("select pg_promote()")
    assert rows(standby) == [1, 2]


def test_a_timeline_that_it_never_saw_hides_no_later_one(world):
    first = world.primary()
    receiver = world.protect(first)
    backup = world.back_up(first)
    insert(first, 1)
    first.destroy()
    receiver.kill()
    second = world.cluster()
    second.prepare_recovery(backup, world.server, recovery_target_timeline=1)
    unseen = second.data / "pg_wal/00000002.history"
    unseen.write_text("1\t0/100\telsewhere\n")
    second.start()
    unseen.unlink()
    world.protect(second).says("streaming timeline 3")
    insert(second, 2)
    second.destroy()
    assert rows(world.recover(backup)) == [1, 2]


@pytest.mark.every_version
def test_an_outage_stops_a_recovery_and_does_not_end_it(world):
    primary = world.primary()
    world.protect(primary)
    # It is whole by itself, so PostgreSQL could open without the log.
    backup = world.back_up(primary, "stream")
    write_wal(primary, 1)
    last = primary.segment()
    insert(primary, 1)
    primary.destroy()
    cluster = world.cluster()
    nowhere = f"unix:{world.directory}/nowhere --timeout 50ms"
    server = f"$([ %f = {last} ] && echo {nowhere} || echo {world.server})"
    cluster.prepare_recovery(backup, server)
    assert not cluster.try_start()
    assert f'FATAL:  could not restore file "{last}"' in cluster.output()
    cluster.configure(restore_command=f"{PROGRAM} --server {world.server} restore {LOG} %f %p")
    cluster.start()
    assert rows(cluster) == [1]


def test_trims_keep_what_later_backups_need(world):
    first = world.primary()
    receiver = world.protect(first)
    oldest = world.back_up(first, "stream")
    write_wal(first, 1)
    kept = world.back_up(first)
    insert(first, 1)
    first.destroy()
    receiver.kill()
    second = world.recover(kept)
    world.protect(second)
    insert(second, 2)
    branch = second.segment()
    history, branch_bytes = world.file("00000002.history"), world.file(branch)

    def trim(name):
        result = world.run("trim", LOG, "--before", name)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def start_of(backup):
        return (backup / "backup_label").read_text().split("(file ")[1][:24]

    assert start_of(kept) in trim(f"{start_of(kept)}.00000028.backup")
    assert start_of(kept) in trim("0" * 24)
    assert rows(world.recover(kept)) == [1, 2]
    too_old = world.cluster()
    too_old.prepare_recovery(oldest, world.server)
    assert not too_old.try_start()
    assert "was trimmed" in too_old.output()

    # The first segment of a timeline begins with its parent's bytes.
    trim(branch.lower())
    assert world.file(branch)[:8192] == branch_bytes[:8192]
    latest = world.back_up(second)
    # A full log has no room for the history file until it is trimmed.
    world.limit(0)
    assert start_of(latest) in trim(start_of(latest))
    world.limit(None)
    assert world.restore(branch).returncode == 251
    assert world.file("00000002.history") == history
    latest = world.back_up(second)
    trim(start_of(latest))
    assert world.file("00000002.history") == history
    insert(second, 3)
    typo = world.run("trim", LOG, "--before", "000000020000000100000000")
    assert (typo.returncode, "has no segment" in typo.stderr) == (250, True)
    second.destroy()
    assert rows(world.recover(latest)) == [1, 2, 3]
