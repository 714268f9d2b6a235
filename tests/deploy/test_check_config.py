"""firmlogd --check-config."""

import subprocess
from pathlib import Path

import pytest

from harness import BUILD, Daemon
from service import run


def check(directory: Path, text: str) -> "subprocess.CompletedProcess[str]":
    config = directory / "firmlogd.conf"
    config.write_bytes(text.encode())
    return run(BUILD / "bin/firmlogd", "--check-config", "--config", config)


def test_it_shows_the_same_however_the_file_was_saved_and_makes_nothing(directory: Path) -> None:
    plain = f"data={directory}/data\njournal-size=1GiB\nmedium=emulated\nlisten=[::1]:9\n"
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
            "journal-size  1GiB",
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


def test_it_leaves_a_running_daemon_alone(directory: Path) -> None:
    with Daemon("--journal-size=16MiB", "--metrics=off") as daemon:
        text = f"data={daemon.directory}/data\nlisten={daemon.tcp}\nsocket={daemon.socket}\n"
        result = check(directory, text)
        assert result.returncode == 0
        assert "with a store" in result.stdout
        assert run(BUILD / "bin/firmlog", f"--server=ring:{daemon.socket}", "info").returncode == 0
