"""What `receive` reports, what it rides out and what it refuses."""

import base64
import functools
import hashlib
import json
import shutil
import signal
import time

import pytest

from clusters import LOG, SLOT, Receiver
from harness import Daemon, background, certify, eventually, fetch, paused, reserved_address
from relay import Relay
from world import insert, rows, write_wal

WAITING = "select count(*) from pg_stat_activity where wait_event = 'SyncRep'"


def slots(cluster):
    return cluster.sql("select slot_name from pg_replication_slots").split()


def scrape(address, name):
    lines = fetch(f"http://{address}/metrics").splitlines()
    samples = dict(line.split() for line in lines if line.startswith("firmlog_postgres_"))
    return float(samples[f"firmlog_postgres_{name}"])


def test_a_commit_waits_for_the_daemon_and_the_metrics_show_it(world):
    primary = world.primary()
    address = world.enter_context(reserved_address())
    receiver = world.protect(primary, f"--metrics={address}", "--timeout=500ms")

    metric = functools.partial(scrape, address)
    assert primary.sql("select application_name from pg_stat_replication") == SLOT
    eventually(lambda: metric("flushed_position_bytes") == primary.position())
    assert [metric(name) for name in ("streaming", "timeline", "lag_bytes")] == [1, 1, 0]
    with world.daemon.paused():
        commit = world.enter_context(background(*primary.sql_command("insert into t values (1)")))
        eventually(lambda: metric("streaming") == 0)
        assert primary.sql(WAITING) == "1"
        assert metric("lag_bytes") > 0
        assert metric("lag_seconds") >= 0.4
        assert metric("interruptions_total") == 1
    assert commit.wait() == 0
    eventually(lambda: metric("lag_seconds") == 0)
    taken = Receiver(world.server, primary.conninfo, flags=[f"--metrics={address}"])
    world.enter_context(taken).says("cannot listen")
    receiver.process.send_signal(signal.SIGTERM)
    assert receiver.process.wait() == 0


def test_it_goes_on_after_the_primary_restarts(world):
    primary = world.primary(wal_sender_timeout="1s")
    receiver = world.protect(primary)
    backup = world.back_up(primary)
    time.sleep(1.5)
    assert receiver.output().count("streaming") == 1
    # A shutdown waits for the standby to have its last record.
    primary.stop()
    primary.start()
    insert(primary, 1)
    primary.kill()
    primary.start()
    insert(primary, 2)
    # The slot lets go of the segment that the log ends with.
    primary.sql("select pg_switch_wal()")
    primary.wait_for_standby()
    receiver.kill()
    primary.sql("checkpoint")
    receiver.start()
    insert(primary, 3)
    primary.destroy()
    assert rows(world.recover(backup)) == [1, 2, 3]
    position = None
    for line in world.daemon.cli("--json", "read", LOG).splitlines():
        record = json.loads(line)
        start = int(record["key"][16:], 16) << 20 | int(record["headers"][0]["value"].split()[2])
        assert position in (None, start)
        position = start + len(
            record["body"].encode() if "body" in record else base64.b64decode(record["body_base64"])
        )


@pytest.mark.thorough
def test_it_stays_with_an_idle_source_and_leaves_a_silent_one(world):
    primary = world.primary(wal_sender_timeout=0)
    address = world.enter_context(reserved_address())
    primary.stop()
    primary.listen(address.split(":")[1])
    primary.start()
    relay = world.enter_context(Relay(address))
    source = f"postgresql://postgres@{relay.address}"
    receiver = world.enter_context(Receiver(world.server, source))
    primary.wait_for_standby()
    time.sleep(55)
    assert "trying again" not in receiver.output()
    relay.cut()
    receiver.says("no answer in 30s")


def test_a_second_receiver_fences_the_first(world):
    primary = world.primary()
    first = world.protect(primary)
    backup = world.back_up(primary)
    with paused(first.process):
        second = world.receiver(primary, slot="second")
        second.says("streaming")
        primary.require("second")
        insert(primary, 1)
    first.refuses("another receiver has taken it over")
    # With the same slot, it is a spare.
    (world.directory / "script").write_text("select pg_logical_emit_message(true, '', '')")
    with background(*primary.command("pgbench", "-nT60", f"-f{world.directory}/script")):
        address = world.enter_context(reserved_address())
        spare = world.receiver(primary, f"--metrics={address}", slot="second")
        eventually(lambda: spare.process.poll() or primary.output().count("is active") >= 5)
        assert spare.process.poll() is None
    insert(primary, 2)
    eventually(lambda: scrape(address, "lag_bytes") == 0)
    assert scrape(address, "streaming") == 0
    second.kill()
    insert(primary, 3)
    primary.destroy()
    assert rows(world.recover(backup)) == [1, 2, 3]


def test_another_cluster_is_refused_and_disturbs_nothing(world):
    primary, stranger = world.primary(), world.primary()
    world.protect(primary)
    token = world.described()["fence_token"]
    world.receiver(stranger).refuses("another cluster's WAL")
    assert slots(stranger) == []
    assert world.described()["fence_token"] == token
    insert(primary, 1)
    lost = world.cluster()
    lost.prepare_recovery(stranger.back_up(world.directory / "backup", "stream"), world.server)
    assert not lost.try_start()
    assert "another cluster's WAL" in lost.output()


def test_copies_that_have_gone_their_own_way_are_refused(world):
    primary = world.primary()
    receiver = world.protect(primary)
    backup = world.back_up(primary, "stream")
    write_wal(primary, 0.1)
    receiver.kill()
    # Started with no recovery, it keeps the identifier and the timeline.
    copy = world.cluster()
    shutil.copytree(backup, copy.data)
    copy.configure(synchronous_standby_names="")
    copy.start()
    world.receiver(copy).refuses("the source has lost WAL, or is an old copy")
    copy.sql("insert into t select generate_series(1, 5000)")
    world.receiver(copy).refuses("differs from the log's")
    assert slots(copy) == []

    promoted = world.recover(backup)
    world.protect(promoted).kill()
    end = world.described()["next_lsn"]
    world.receiver(primary).says("the log has gone on to timeline 2")
    # A drill makes a timeline 2 as well.
    rival = world.cluster()
    rival.prepare_recovery(backup, world.server, restore_command="false")
    rival.start()
    rival.sql("insert into t select generate_series(1, 5000)")
    world.receiver(rival).refuses("differs from the log's")
    assert world.described()["next_lsn"] == end


def test_a_gap_is_refused(world):
    primary = world.primary()
    receiver = world.receiver(primary)
    primary.wait_for_standby()
    receiver.kill()
    standby = world.cluster()
    standby.follow(primary)
    primary.sql(f"select pg_drop_replication_slot('{SLOT}')")
    write_wal(primary, 3)
    insert(primary, 1)
    eventually(lambda: rows(standby) == [1])
    primary.sql("checkpoint")
    world.receiver(primary).refuses("there would be a gap")
    assert slots(primary) == []
    standby.sql("select pg_promote()", "checkpoint")
    world.receiver(standby).refuses("there would be a gap")


def test_a_log_of_other_records_is_refused(world):
    primary = world.primary()
    world.daemon.cli("create", LOG)
    world.receiver(primary).refuses("does not index keys")
    world.daemon.cli("delete", LOG)
    world.daemon.cli("create", LOG, "--index-keys")
    world.daemon.cli("append", LOG, "hello")
    world.receiver(primary).refuses("holds other records")
    assert (slots(primary), world.described()["fence_token"]) == ([], 0)


def test_it_mends_a_restored_store_but_does_not_start_over_in_an_empty_one(world):
    primary = world.primary()
    receiver = world.protect(primary)
    backup = world.back_up(primary)
    insert(primary, 1)
    world.daemon.cli("backup", str(world.directory / "store"))
    insert(primary, 2)
    data = world.daemon.directory / "data"
    world.daemon.kill()
    shutil.rmtree(data)
    world.daemon.cli("restore", str(world.directory / "store"), f"--data={data}")
    world.daemon.start()
    insert(primary, 3)
    assert rows(world.recover(backup)) == [1, 2, 3]
    world.daemon.kill()
    shutil.rmtree(data)
    world.daemon.start()
    world.enter_context(background(*primary.sql_command("insert into t values (4)")))
    receiver.refuses("is gone")
    assert rows(primary) == [1, 2, 3]


def test_with_tls_a_password_and_an_access_file(world):
    certificate, key = certify(world.directory, "localhost")
    port = world.enter_context(reserved_address()).split(":")[1]
    lines = []
    for token, rights in ("admin", "admin"), ("receiver", "read,append"), ("reader", "read"):
        (world.directory / token).write_text(token)
        lines.append(f"token-sha256:{hashlib.sha256(token.encode()).hexdigest()} {rights} {LOG}\n")
    (world.directory / "access").write_text("".join(lines))
    daemon = world.enter_context(
        Daemon("--medium=emulated", "--journal-size=16MiB", f"--access={world.directory}/access")
    )
    world.server = daemon.address("grpc")
    admin, appender, reader = (
        f"--token-file={world.directory}/{name}" for name in ("admin", "receiver", "reader")
    )
    primary = world.primary(ssl="on", ssl_cert_file=certificate, ssl_key_file=key)
    primary.sql("create role standby login replication password 'sesame'")
    primary.stop()
    (primary.data / "pg_hba.conf").write_text(
        "local all all trust\nhostssl replication standby 127.0.0.1/32 scram-sha-256\n"
    )
    primary.listen(port)
    primary.start()
    source = f"host=localhost hostaddr=127.0.0.1 port={port} user=standby"
    source += f" sslmode=verify-full sslrootcert={certificate} passfile={world.directory}/pgpass"
    (world.directory / "pgpass").touch(0o600)

    receiver = world.enter_context(Receiver(world.server, source, flags=[appender]))
    receiver.says("no password supplied")
    (world.directory / "pgpass").write_text(f"localhost:{port}:replication:standby:sesame\n")
    assert receiver.process.wait() == 255
    assert "admin" in receiver.output()
    daemon.cli(admin, "create", LOG, "--index-keys", "--forget-keys")
    receiver.start()
    receiver.says("streaming")
    primary.require(SLOT)
    for size in range(1, 9):
        write_wal(primary, size / 100)
    name = primary.segment()
    assert world.restore(name, reader).returncode == 0
    assert world.restore(name).returncode == 255
    assert world.run("trim", LOG, "--before", name, appender).returncode == 255
    assert world.run("trim", LOG, "--before", name, admin).returncode == 0
