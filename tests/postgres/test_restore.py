"""The files that `restore` makes, and the statuses that PostgreSQL goes by."""

import re

import pytest

from clusters import LOG, PROGRAM
from harness import BUILD, output, run
from world import insert, write_wal


def next_after(name):
    return f"{name[:16]}{int(name[16:], 16) + 1:08X}"


def test_its_segments_are_the_primarys(world, segment_mib):
    primary = world.cluster()
    primary.initialize(segment_mib)
    # The last segment before the position's upper half changes.
    whole = f"00000001{0x1A:08X}{4096 // segment_mib - 1:08X}"
    unfinished = f"00000001{0x1B:08X}{0:08X}"
    primary.reset_wal(whole)
    primary.configure(fsync="off", wal_keep_size="3GB")
    primary.start()
    receiver = world.protect(primary)
    write_wal(primary, 0.6)
    primary.sql("select pg_switch_wal()")
    write_wal(primary, 0.3)
    primary.stop()
    receiver.kill()
    for name in whole, unfinished:
        assert world.restore(name).returncode == 0
        output("cmp", world.directory / name, primary.data / "pg_wal" / name)
        assert (world.directory / name).stat().st_mode & 0o77 == 0
    for name in next_after(unfinished), "00000002.history", "00000002" + unfinished[8:]:
        assert world.restore(name).returncode == 1
        assert not (world.directory / name).exists()
    assert world.restore(next_after(whole)).returncode == 250
    assert world.restore("000000010000000000000001").returncode == 251


@pytest.mark.parametrize("damaged", ["B", "C"])
def test_it_reads_only_its_own_segment_and_no_damage_passes_for_the_end(world, damaged):
    primary = world.primary()
    receiver = world.protect(primary)
    names = {}
    for letter in "ABC":
        primary.sql("select pg_switch_wal()")
        primary.sql(f"select pg_logical_emit_message(true, '', repeat('{letter}', 100000))")
        names[letter] = primary.segment()
    receiver.kill()
    lost = names.pop(damaged)
    before = [world.file(name) for name in names.values()]
    world.daemon.stop()
    data, run_of = world.daemon.directory / "data", damaged.encode() * 99
    (archive,) = (path for path in (data / "archive").iterdir() if run_of in path.read_bytes())
    with archive.open("r+b") as file:
        file.seek(file.read().rindex(run_of))
        file.write(b"rot")
    for repaired in False, True:
        if repaired:
            world.daemon.stop()
            output(BUILD / "bin/firmlog", "repair", f"--data={data}")
        world.daemon.start()
        (world.directory / lost).write_text("kept")
        assert world.restore(lost).returncode == 255
        assert (world.directory / lost).read_text() == "kept"
        assert [world.file(name) for name in names.values()] == before
    assert not list(world.directory.glob("*.part"))
    unwritable = world.run("restore", LOG, names["A"], world.directory / "no/such")
    assert (unwritable.returncode, "No such file or directory" in unwritable.stderr) == (255, True)
    receiver.start()
    if damaged == "B":
        insert(primary, 1)
    else:
        assert receiver.process.wait() == 255


def test_a_missing_or_empty_log_is_not_a_missing_file(world):
    assert world.restore("00000002.history").returncode == 255
    world.daemon.cli("create", LOG, "--index-keys")
    assert world.restore("00000002.history").returncode == 251
    world.daemon.kill()
    assert world.restore("00000002.history", "--timeout=50ms").returncode == 255


NAME = "000000010000000000000001"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["restor", LOG, NAME, "path"], "no command"),
        (["restore", LOG, NAME], "PATH is required"),
        (["restore", LOG, "pg_wal/RECOVERYXLOG", NAME], "not the name of a WAL file"),
        (["restore", LOG, NAME[:-1], "path"], "not the name of a WAL file"),
        (["restore", LOG, "-0000001" + NAME[8:], "path"], "not the name of a WAL file"),
        (["restore", LOG, NAME, "path", "--sever=x"], "no option"),
        (["trim", LOG], "--before is required"),
        (["receive", LOG, "--source=host=x", "--slot=My-Slot"], "lower-case"),
        (["receive", LOG, "--source=host=x", '--slot=a" TEMPORARY'], "lower-case"),
        (["receive", LOG, "--source=", "--slot=a"], "--source"),
        (["receive", LOG, "--source=password=open sesame", "--slot=a"], 'missing "=" after'),
        (["receive", LOG, "--source=postgres://me:sesame@[x", "--slot=a"], "IPv6"),
        (["receive", LOG, "--source=host=x", "--slot=a", "--metrics=7430"], "127.0.0.1:7430"),
    ],
)
def test_bad_input_cannot_pass_for_the_end_of_the_wal(arguments, words, tmp_path):
    result = run(PROGRAM, f"--server=unix:{tmp_path}/none", *arguments)
    assert result.returncode == 250
    assert result.stderr.startswith("firmlog-postgres: ")
    assert words in result.stderr
    assert "sesame" not in result.stderr


def test_only_this_program_links_libpq():
    for name in "firmlogd", "firmlog", "firmlog-postgres":
        linked = bool(re.search(r"libpq\.", output("ldd", BUILD / "bin" / name)))
        assert linked == (name == "firmlog-postgres")
