"""The unit, and what the daemon does under it. deploy/vm/run has the real systemd."""

import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, PATIENCE_SECONDS, ROOT, eventually, output, run
from service import Service

UNIT = ROOT / "deploy/systemd/firmlog.service"
UNITS = UNIT, UNIT.with_name("firmlog-postgres@.service")


def unit_setting(name: str) -> list[str]:
    (line,) = (line for line in UNIT.read_text().splitlines() if line.startswith(name + "="))
    return shlex.split(line.partition("=")[2])


def unit_flags() -> list[str]:
    _, config, _, *flags = unit_setting("ExecStart")
    assert config == "--config"
    return flags


def expect_no_restart(service: Service, message: str) -> None:
    assert str(service.process.wait(PATIENCE_SECONDS)) in unit_setting("RestartPreventExitStatus")
    assert message in service.messages()
    assert service.hear(0) is None


@pytest.mark.parametrize("unit", UNITS)
def test_the_exposure_is_at_most_2(unit: Path) -> None:
    output("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def test_no_core_is_dumped_even_to_a_pipe() -> None:
    assert unit_setting("LimitCORE") == ["1"]


@pytest.mark.parametrize("shipped", UNITS)
def test_systemd_understands_every_line(directory: Path, shipped: Path) -> None:
    unit = directory / shipped.name
    unit.write_text(shipped.read_text().replace("/usr/bin", str(BUILD / "bin")))
    result = run("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", unit)
    assert result.returncode == 0
    assert unit.stem not in result.stderr


def test_it_is_ready_after_recovery_and_says_when_it_stops(directory: Path) -> None:
    assert unit_setting("Type") == ["notify"]
    with Service(directory) as service:
        assert service.hear() == "READY=1"
        service.cli("create", "log")
        service.cli("append", "log", "kept")
    with Service(directory) as service:
        assert service.hear() == "READY=1"
        assert "recovered" in service.messages()
        assert "listening on" in service.messages()
        assert service.cli("read", "log") == "kept\n"
        service.process.terminate()
        eventually(lambda: service.hear() == "STOPPING=1")
        assert service.process.wait(PATIENCE_SECONDS) == 0


def test_the_watchdog_is_fed_while_idle_but_not_while_the_sequencer_is_stuck(
    directory: Path,
) -> None:
    with Service(directory) as service:
        assert service.hear() == "READY=1"
        assert service.keeps_feeding_the_watchdog()
        with service.stuck("sequencer"):
            assert service.falls_silent()
            eventually(lambda: "makes no progress" in service.messages())
        assert service.keeps_feeding_the_watchdog()


@pytest.mark.parametrize("thread", ["syncer", "checkpointer"])
def test_the_watchdog_starves_while_appends_wait_for_a_disk(directory: Path, thread: str) -> None:
    records = directory / "records"
    records.write_text(("x" * 500_000 + "\n") * 40)  # More than the journal holds.
    with Service(directory, "--medium=block") as service, records.open() as stdin:
        assert service.hear() == "READY=1"
        service.cli("create", "log")
        with service.stuck(thread):
            command = service.command("append", "log", "--timeout=1m")
            writer = subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE)
            assert service.falls_silent()
        service.forget()
        assert service.hear() == "WATCHDOG=1"
        assert writer.communicate(timeout=PATIENCE_SECONDS)[0] == b"40\n"


def test_a_damaged_store_is_never_ready_and_not_restarted(directory: Path) -> None:
    with Service(directory) as service:
        assert service.hear() == "READY=1"
    with (directory / "data/store").open("r+b") as identity:
        identity.seek(40)
        identity.write(b"rotten")
    with Service(directory, *unit_flags()) as service:
        expect_no_restart(service, "corrupt")


def test_a_store_is_made_only_where_one_was_asked_for(directory: Path) -> None:
    data = directory / "data"
    with Service(directory, *unit_flags()) as service:
        expect_no_restart(service, "Is its filesystem mounted?")
    assert not data.exists()

    data.mkdir()
    (data / "new-store").touch()
    for _ in range(2):
        with Service(directory, *unit_flags()) as service:
            assert service.hear() == "READY=1"
        assert not (data / "new-store").exists()

    shutil.rmtree(data)
    data.mkdir()  # A bare mount point.
    with Service(directory, *unit_flags()) as service:
        expect_no_restart(service, "Is its filesystem mounted?")
    assert not list(data.iterdir())
