"""Settings in variables."""

import re
from pathlib import Path

import pytest

from harness import BUILD, output, run
from service import refused_start

CHECK = BUILD / "bin/firmlogd", "--check-config"


def test_a_variable_overrides_the_file_and_a_flag_overrides_it(directory: Path) -> None:
    config = directory / "config"
    config.write_text(f"data = {directory}/data\njournal-size = 16MiB\nspin = 1us\nlisten = off\n")
    variables = (
        *(f"FIRMLOGD_CONFIG={config}", "FIRMLOGD_JOURNAL_SIZE=32MiB", "FIRMLOGD_SPIN=2us"),
        *("FIRMLOGD_LISTEN=", f"FIRMLOGD_SOCKET={directory}/a=b"),
        *("FIRMLOGD_PORT=tcp://10.0.0.1:7420", "FIRMLOGD_SERVICE_HOST=10.0.0.1"),
        *("FIRMLOGD_SERVICE_PORT_GRPC=7420", "FIRMLOGD_EU_PORT_7420_TCP_ADDR=10.0.0.1"),
    )
    report = dict(re.findall(r"(\S+) +(.*)", output("env", *variables, *CHECK, "--spin=3us")))
    assert [report[name] for name in ("journal-size", "spin", "listen")] == ["32MiB", "3us", "off"]
    assert f"{directory}/a=b" in report["socket"]


def test_every_setting_has_one() -> None:
    names = re.findall(r"(?m)^  --([a-z-]+)", output(CHECK[0], "--help"))
    assert len(names) > 40
    for name in set(names) - {"check-config", "check-health", "version"}:
        variable = f"FIRMLOGD_{name.upper().replace('-', '_')}"
        as_flag = run(*CHECK, f"--{name}=~ ").stderr.replace(f"--{name}:", "")
        said = run("env", f"{variable}=~ ", *CHECK).stderr
        assert said.replace(f'the variable "{variable}":', "") == as_flag
        assert "is required" not in said


@pytest.mark.parametrize(
    ("variable", "words"),
    [
        ("FIRMLOGD_ACCES=/etc/firmlog/access", "no such setting"),
        ("FIRMLOGD_INSECURE=no", "not true or false"),
        ('FIRMLOGD_JOURNAL="/srv/journal"', "quote"),
        ("FIRMLOGD_JOURNAL=/srv/journal\r", "control character"),
    ],
)
def test_a_slip_is_refused_by_its_name(directory: Path, variable: str, words: str) -> None:
    said = refused_start(directory, 2, wrapper=["env", variable])
    assert variable.split("=")[0] in said
    assert words in said
