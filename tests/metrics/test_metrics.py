"""What the real daemon reports, over HTTP and to `firmlog top`."""

import fcntl
import json
import os
import re
import struct
import subprocess
import termios

import pytest

from harness import BUILD, PATIENCE_SECONDS, ROOT, Daemon, background, fetch, reserve_port, run
from watched import Watched

LATENCY = "firmlog_append_duration_seconds"
STAGES = ["queue", "copy", "barrier", "reply"]


@pytest.mark.parametrize("medium", ["emulated", "block"])
def test_counts_what_was_done(medium):
    with Watched(medium) as daemon:
        daemon.cli("create", "a", "--max-size=1MiB", "--when-full=refuse")
        daemon.cli("cursor", "set", "a", "reader", "oldest", "--hold")
        daemon.cli("append", "a", "one", "two", "three")
        daemon.run("ring", "append", "a", "four").check_returncode()
        daemon.run("grpc", "append", "a", "late", "--expect-next=1")
        daemon.cli("cursor", "set", "a", "reader", "2")
        described = json.loads(daemon.cli("describe", "a", "--json"))
        info = json.loads(daemon.cli("info", "--json"))

        seen = daemon.scrape()
        assert seen["firmlog_appended_batches_total"] == 2
        assert seen["firmlog_appended_records_total"] == 4
        assert seen['firmlog_append_refusals_total{reason="conflict"}'] == 1
        assert seen['firmlog_append_refusals_total{reason="fenced"}'] == 0
        assert seen[LATENCY + '_count{transport="grpc"}'] == 2
        assert seen[LATENCY + '_count{transport="ring"}'] == 1
        assert seen["firmlog_barriers_total"] == seen["firmlog_barrier_entries_count"] == 5
        assert seen['firmlog_log_records_total{log="a"}'] == 4
        assert seen['firmlog_log_stored_bytes{log="a"}'] == described["stored_bytes"]
        assert seen['firmlog_log_quota_bytes{log="a"}'] == 1 << 20
        assert seen['firmlog_cursor_lag_records{log="a",cursor="reader",holds="true"}'] == 3
        assert seen['firmlog_objects{kind="cursors"}'] == 1
        assert seen["firmlog_journal_size_bytes"] == 16 << 20
        assert seen["firmlog_recovery_duration_seconds"] > 0
        assert seen["firmlog_archive_free_bytes"] > 0
        assert seen["firmlog_sequencer_stall_seconds"] == seen["firmlog_disk_full"] == 0
        labels = ",".join(f'{n}="{info[n]}"' for n in ["version", "store_id", "medium", "survives"])
        assert seen[f"firmlog_info{{{labels}}}"] == 1

        for transport in ["grpc", "ring"]:
            name = f'firmlog_append_stage_duration_seconds_sum{{transport="{transport}",stage='
            stages = [seen[f'{name}"{stage}"}}'] for stage in STAGES]
            assert min(stages) > 0
            assert sum(stages) == pytest.approx(seen[f'{LATENCY}_sum{{transport="{transport}"}}'])


def test_counts_damage():
    with Watched() as daemon:
        daemon.cli("create", "a")
        # So many that the first is far from the tail, which a start checks.
        daemon.cli("append", "a", stdin=b"the first record\n" + b"a later one\n" * 20000)
        assert daemon.scrape()["firmlog_corruptions_total"] == 0
        daemon.stop()
        for file in (daemon.directory / "data/archive").iterdir():
            file.write_bytes(file.read_bytes().replace(b"first", b"worst"))
        daemon.start()
        assert daemon.run("grpc", "read", "a").returncode == 8
        assert daemon.scrape()["firmlog_corruptions_total"] > 0
        assert "DAMAGE" in daemon.run("grpc", "top", "-n1", "--interval=100ms").stdout


def test_the_manual_lists_every_metric(loaded):
    manual = (ROOT / "docs/metrics.md").read_text()
    families = re.findall(r"^# TYPE (\w+)", loaded.cli("metrics").decode(), re.MULTILINE)
    assert {*re.findall(r"`((?:firmlog|process)_\w+)`", manual)} == {*families}


def test_the_operations_guide_covers_every_alert():
    rules = (ROOT / "deploy/prometheus/alerts.yml").read_text()
    guide = (ROOT / "docs/operations.md").read_text()
    assert {*re.findall(r"`(Firmlog\w+)`", guide)} == {*re.findall(r"alert: (\w+)", rules)}


def test_port_0_takes_a_free_one():
    with Daemon("--journal-size=16MiB", "--metrics=localhost:0") as daemon:
        urls = re.findall(r"metrics at (\S+)", (daemon.directory / "output").read_text())
        assert urls
        assert all("firmlog_info{" in fetch(url) for url in urls)


def test_a_bad_address_changes_nothing(tmp_path):
    with reserve_port() as taken:
        taken.listen()
        for address, code, cause in [
            (f"127.0.0.1:{taken.getsockname()[1]}", 1, "Address already in use"),
            ("7421", 2, '--metrics: "7421" is not HOST:PORT'),
        ]:
            flags = f"--data={tmp_path}/data", "--listen=127.0.0.1:0", "--socket=off"
            result = run(BUILD / "bin/firmlogd", *flags, "--metrics", address)
            assert result.returncode == code
            assert cause in result.stderr
            assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("transport", ["grpc", "unix", "ring"])
def test_top_works_with_any_address(loaded, transport):
    out = loaded.run(transport, "top", "-n2", "--interval=100ms").stdout
    assert out.count("on emulated: records survive process crash") == 2
    assert re.search(r"^orders .* etl, by \d+$", out, re.MULTILINE)
    assert "\x1b" not in out


def test_top_agrees_with_the_counters():
    with Watched() as daemon:
        daemon.cli("create", "a")
        with background(*daemon.cli_command("grpc", "top", "--json", "--interval=100ms")) as top:
            frames = (json.loads(line) for line in top.stdout)
            assert next(frames)["records_per_second"] == 0
            daemon.run("ring", "append", "a", "one", "two", "three").check_returncode()
            busy = next(frame for frame in frames if frame["ring_per_second"] > 0)
            seconds = daemon.scrape()[LATENCY + '_sum{transport="ring"}']
            assert busy["ring_per_second"] * busy["seconds"] == pytest.approx(1, abs=0.1)
            assert busy["ring_mean_us"] == pytest.approx(seconds * 1e6, abs=0.01)
            stages = sum(busy[f"ring_{stage}_us"] for stage in STAGES)
            assert stages == pytest.approx(busy["ring_mean_us"], abs=0.05)
            # All are in the one append's bucket, whose bounds are at most 5 to 3.
            assert 0.6 * stages <= busy["ring_p50_us"] < busy["ring_p99_us"] <= stages / 0.6
            assert "grpc_mean_us" not in busy

            daemon.restart()  # It carries on with the new daemon.
            while next(frames)["grpc_per_second"] == 0:
                daemon.run("grpc", "append", "a", "more").check_returncode()


def test_top_fits_a_terminal(loaded):
    controller, terminal = os.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 4, 30, 0, 0))
    subprocess.run(
        loaded.cli_command("grpc", "top", "-n2", "--interval=100ms"),
        stdout=terminal,
        env={**os.environ, "TERM": "xterm"},
        timeout=PATIENCE_SECONDS,
        check=True,
    )
    out = b""
    while out.count(b"\x1b[J") < 2:
        out += os.read(controller, 4096)
    os.close(terminal)
    os.close(controller)
    _, _, last = out.decode().split("\x1b[H")
    lines = re.sub(r"\x1b\[\d*[A-Za-z]", "", last).splitlines()
    assert [len(line) for line in lines] == [29] * 3


def test_top_refuses_bad_options(loaded):
    for option, cause in [("--interval=1ms", "limit of 100ms"), ("--count=0", "--count")]:
        result = loaded.run("grpc", "top", option)
        assert result.returncode == 2
        assert cause in result.stderr
