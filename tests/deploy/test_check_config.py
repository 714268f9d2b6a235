"""firmlogd --check-config."""

import os
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, Daemon, output, reserved_address, run
from service import refused_start


def check(directory: Path, text: str) -> "subprocess.CompletedProcess[str]":
    config = directory / "firmlogd.conf"
    config.write_bytes(text.encode())
    return run(BUILD / "bin/firmlogd", "--check-config", "--config", config)


def test_it_shows_the_same_however_the_file_was_saved_and_makes_nothing(directory: Path) -> None:
    plain = f"data={directory}/data\njournal-size=64MiB\nmedium=emulated\nlisten=[::1]:9\n"
    for text in (
        plain,
        "\ufeff" + plain.replace("\n", "\r\n"),
        plain.replace("=", " \t=  ").replace("\n", " \n\n  "),
        "# A comment\r" + plain.replace("\n", "\r"),
        plain.replace("=", "\u00a0=\u00a0").replace("\n", "\u200b \n\ufeff"),
        plain.replace("=", "='").replace("\n", "'\n"),
    ):
        result = check(directory, text)
        assert (result.returncode, result.stderr) == (0, "")
        assert result.stdout.splitlines()[:5] == [
            f'data          "{directory}/data", with no store',
            f'journal       "{directory}/data/journal"',
            "journal-size  64MiB",
            "medium        emulated, which survives process crash",
            "listen        [::1]:9",
        ]
    assert [path.name for path in directory.iterdir()] == ["firmlogd.conf"]


def test_a_path_may_have_a_hash(directory: Path) -> None:
    result = check(directory, f'data = "{directory}/a #1"\njournal = {directory}/b#2\n')
    assert result.stdout.splitlines()[:2] == [
        f'data          "{directory}/a #1", with no store',
        f'journal       "{directory}/b#2"',
    ]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("colour = red", 2, 'line 2: "colour": there is no such setting'),
        ("journal-size = 8GiB", 2, 'line 2: "journal-size": the journal size must be from'),
        ("new-store = yes", 2, 'line 2: "new-store": "yes" is not auto or marked'),
        ("journal = /mnt # fast", 2, 'line 2: "journal": put a comment on a line of its own'),
        ('journal = "/mnt" # "a"', 2, 'line 2: "journal": put a comment on a line of its own'),
        ('journal = "/mnt', 2, 'line 2: "journal": quotes must be a straight pair'),
        ("journal = \u201c/mnt\u201d", 2, 'line 2: "journal": quotes must be a straight pair'),
        ("journal = /mnt ; fast", 2, 'line 2: "journal": put a comment on a line of its own'),
        ("journal = /mnt // fast", 2, 'line 2: "journal": put a comment on a line of its own'),
        ("journal = /mnt/a fast one", 2, "put straight quotes around a path that has a space"),
        ("journal = ~/journal", 2, "~ and variables are not expanded"),
        ('journal = "$HOME/journal"', 2, "~ and variables are not expanded"),
        ("journal = /mnt/${USER}", 2, "~ and variables are not expanded"),
        ("journal == /mnt", 2, "looks like a mistake"),
        ("journal = /mnt/a;", 2, "stray punctuation"),
        ("journal = default", 2, "leave the setting out for its default"),
        ("socket = none", 2, "only socket takes off"),
        ("socket = unix:/run/a.sock", 2, "with no unix: or other prefix"),
        ("listen = false", 2, 'line 2: "listen": "false" is not HOST:PORT'),
        ("listen = *:7420", 2, 'line 2: "listen": "*:7420" is not HOST:PORT'),
        ("[daemon]", 2, "line 2: the file has no [sections]"),
        ("spin: 1us", 2, 'line 2: expected "key = value"'),
        ("--Journal_Size = 1GiB", 2, "there is no such setting; write journal-size"),
        ("max-logs = 0", 2, "is not a number from 1 to 100000"),
        ("max-keys = 1,000", 2, "is not a number from 1 to 500000000"),
        ("metrics = [::1]:7421", 2, 'line 2: "metrics": the metrics are served on IPv4 only'),
        ("new-store = marked", 2, "there is no store in"),
        ("medium = dax", 1, "the dax medium is not available"),
    ],
)
def test_it_fails_as_a_start_would(directory: Path, line: str, status: int, message: str) -> None:
    result = check(directory, f"data = {directory}/data\r\n{line}\r\n")
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr
    start = run(
        BUILD / "bin/firmlogd",
        *(f"--config={directory}/firmlogd.conf", f"--socket={directory}/socket"),
        *("--listen=off", "--metrics=off"),
    )
    assert start.returncode == status
    assert message in start.stderr


def test_an_odd_name_that_exists_is_meant(directory: Path) -> None:
    (directory / "My $Disk").mkdir()
    result = check(directory, f"data = {directory}/My $Disk/data\nsocket = Off\nmetrics = OFF\n")
    assert f'"{directory}/My $Disk/data", with no store' in result.stdout
    assert "socket        off\nmetrics       off\n" in result.stdout


def test_flags_that_would_be_misread(directory: Path) -> None:
    (directory / "one").touch()
    for flags, cause in [
        (["--data=~/data"], "not expanded"),
        ([f"--data={directory}/data\r"], "a control character"),
        (["\u2014spin=1us"], "write --spin"),
        (["--socket", "\u2013metrics=off"], "a long dash"),
        ([f"--config={directory}/one", "--config=/dev/null"], "--config is given twice"),
        ([f"--access={directory}/one", "--access=two"], "--access is given twice"),
    ]:
        assert cause in refused_start(directory, 2, *flags)
    twice = f"--data={directory}/a", f"--data={directory}/b", "--listen=off", "--metrics=off"
    assert "--data is given twice" in output(BUILD / "bin/firmlogd", "--check-config", *twice)


def test_places_that_cannot_work(directory: Path) -> None:
    (directory / "file").touch()
    (directory / "link").symlink_to(directory / "unmounted")
    with reserved_address() as address:
        for flags, status, cause in [
            ([f"--listen={address}", f"--metrics={address}"], 2, "cannot share a port"),
            ([f"--journal={directory}/data/archive/j"], 2, "which is a store's archive"),
            ([f"--journal={directory}/data/store"], 2, "which is a store's own file"),
            ([f"--socket={directory}/data"], 2, "not a store's directory"),
            ([f"--journal={directory}/file/j"], 1, "is a file"),
            ([f"--journal={directory}/link"], 1, "Is its filesystem mounted?"),
            ([f"--socket={directory}/absent/socket"], 1, "No such file or directory"),
            ([f"--socket={directory}/file"], 1, "it exists and is not a socket"),
        ]:
            assert cause in refused_start(directory, status, *flags)


def test_the_parts_of_a_store_are_not_taken_for_a_new_one(directory: Path) -> None:
    with Daemon("--journal-size=16MiB", "--metrics=off") as daemon:
        daemon.stop()
        data = daemon.directory / "data"
        assert "is a store's journal" in refused_start(directory, 2, f"--data={data}/journal")
        assert "is a store's archive" in refused_start(directory, 2, f"--data={data}/archive")
        assert "another store's data" in refused_start(directory, 2, f"--journal={data}")
        for line, cause in [
            ("journal-size = 32MiB", "has a journal of 16MiB"),
            (f"journal = {directory}", "has no journal in"),
        ]:
            result = check(directory, f"data = {data}\n{line}\n")
            assert result.returncode == 1
            assert cause in result.stderr


@pytest.mark.parametrize("path", [".", "journal", "journal/control", "archive", "archive/*"])
def test_a_store_that_it_may_not_write(path: str) -> None:
    powerless = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    with Daemon("--journal-size=16MiB", "--metrics=off") as daemon:
        daemon.cli("create", "a")
        daemon.cli("append", "a", "x")
        daemon.stop()
        (place,) = daemon.directory.glob(f"data/{path}")
        place.chmod(0o500)
        message = refused_start(daemon.directory, 1, wrapper=powerless)
        place.chmod(0o700)
        assert f'cannot write to "{place}": Permission denied' in message


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("--nofile=100", "open files"),
        (f"--fsize={32 << 20}", "the size of a file"),
        (f"--data={200 << 20}", "ulimit -d"),
        (f"--as={300 << 20}", "address space"),
    ],
)
def test_limits_that_are_too_low(directory: Path, limit: str, cause: str) -> None:
    wrapper = "prlimit", f"--stack={8 << 20}", limit
    assert cause in refused_start(directory, 1, wrapper=wrapper)


def test_it_leaves_a_running_daemon_alone(directory: Path) -> None:
    with Daemon("--journal-size=16MiB", "--metrics=off") as daemon:
        text = f"data={daemon.directory}/data\nlisten={daemon.tcp}\nsocket={daemon.socket}\n"
        result = check(directory, text)
        assert result.returncode == 0
        assert "with a store" in result.stdout
        assert run(BUILD / "bin/firmlog", f"--server=ring:{daemon.socket}", "info").returncode == 0
