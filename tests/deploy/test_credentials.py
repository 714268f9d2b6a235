"""The access file and certificates: as people write them, at a start, and at SIGHUP."""

import hashlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, Daemon, eventually, output, run
from service import refused_start

SMALL = "--medium=emulated", "--journal-size=16MiB", "--metrics=off"
ADMIN = f"user:{os.geteuid()} admin *\n"


def certify(stem: Path, name: str = "billing", shift: str = "+0d") -> tuple[str, str]:
    """A certificate that is its own authority, and is valid for 30 days from then."""
    paths = f"{stem}.crt", f"{stem}.key"
    (library,) = Path("/usr/lib").glob("*/faketime/libfaketime.so.1")
    output(
        *("env", f"LD_PRELOAD={library}", f"FAKETIME={shift}", "openssl", "req", "-x509", "-nodes"),
        *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-subj", f"/CN={name}"),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-out", paths[0], "-keyout", paths[1]),
    )
    return paths


def mutual_tls(directory: Path, name: str = "billing") -> list[str]:
    cert, key = certify(directory / "own", name)
    return [f"--tls-cert={cert}", f"--tls-key={key}", f"--tls-client-ca={cert}"]


def hang_up(daemon: Daemon) -> str:
    """Returns what it logged for that."""
    before = len(daemon.output())
    os.kill(daemon.pid, signal.SIGHUP)
    eventually(lambda: "settings" in daemon.output()[before:].partition("SIGHUP")[2])
    return daemon.output()[before:]


def append_with_certificate(daemon: Daemon, directory: Path) -> "subprocess.CompletedProcess[str]":
    cert, key = directory / "own.crt", directory / "own.key"
    tls = f"--tls-ca={cert}", f"--tls-cert={cert}", f"--tls-key={key}"
    return daemon.run("grpc", *tls, "append", "a", "x")


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        (
            "billing",
            [
                "cert:billing read, append b, a",
                "cert: billing\tread ,append   a",
                'cert:"billing" append a',
                "cert: 'billing' append a",
                "# Rights\rcert:billing append a\r",
                "\ufeffcert:billing\u200b\u00a0append\u00a0a\u00a0\r\n",
            ],
        ),
        ("Acme, site admin #1", ['cert:"Acme, site admin #1" append a']),
    ],
)
def test_typed_rules_give_their_rights(directory: Path, name: str, lines: list[str]) -> None:
    access = directory / "access"
    access.write_text(ADMIN)
    with Daemon(*SMALL, *mutual_tls(directory, name), f"--access={access}") as daemon:
        output(BUILD / "bin/firmlog", f"--server={daemon.address('ring')}", "create", "a")
        assert "may not" in append_with_certificate(daemon, directory).stderr
        for line in lines:
            access.write_bytes(line.encode())
            assert "warning" not in hang_up(daemon).replace("warning requests denied", ""), line
            assert append_with_certificate(daemon, directory).returncode == 0, line


def test_doubtful_rules_are_refused_with_their_line(directory: Path) -> None:
    flags = *mutual_tls(directory), f"--access={directory}/access"
    for line, cause in [
        (b"cert:billing read append a", "expected WHO RIGHTS LOGS: join"),
        (b"cert:billing read a b", "expected WHO RIGHTS LOGS: join"),
        (b"cert:billing read, append", "expected WHO RIGHTS LOGS"),
        (b"cert:billing write, append a", "a line is for one WHO"),
        (b"cert:a,cert:b read a", "a line is for one WHO"),
        ("cert:\u201cbilling\u201d read a".encode(), "a line is for one WHO"),
        (b'cert:"billing read a', "a line is for one WHO"),
        (b"cert:billing read a # admin b", "put a comment on a line of its own"),
        (b"cert:CN=billing read a", "cert: takes a common name"),
        (b"cert:* read a", "a certificate's name takes no wildcard"),
        (b"cert:billing READ a", "RIGHTS must be"),
        (b'cert:billing read "a"', "LOGS must be"),
        (b"cert:billing read *.a", "LOGS must be"),
        (b"cert:caf\xe9 read a", "it is not UTF-8"),
        (b"group:staff read a", "WHO must be"),
        (b"[rights]", "the file has no [sections]"),
        (b"; cert:billing read a", "a comment starts with #"),
    ]:
        (directory / "access").write_bytes(ADMIN.encode() + line)
        assert f"line 2: {cause}" in refused_start(directory, 2, *flags), line


def test_an_ambiguous_rule_is_pointed_out(directory: Path) -> None:
    rules = "cert:billing reed append a", "cert:billing read append", "user:54321 read a"
    (directory / "access").write_text("\n".join(rules))
    flags = *mutual_tls(directory), f"--access={directory}/access", f"--data={directory}/data"
    report = output(
        BUILD / "bin/firmlogd", "--check-config", *SMALL, "--listen=127.0.0.1:0", *flags
    )
    assert "line 1: all the words before the rights are taken as one name" in report
    assert "line 2: its last word is taken as LOGS" in report
    assert "line 3: that user cannot get in without --socket-group" in report


def test_rules_that_admit_nobody_do_not_start(directory: Path) -> None:
    for text, flags, cause in [
        ("# To do\n", [], "it has no rules"),
        (ADMIN, ["--socket=off"], "it admits nobody"),
        ("cert:billing read a", [*mutual_tls(directory), "--listen=off"], "it admits nobody"),
        (ADMIN + "cert:billing read a", [], "line 2: cert: matches nobody without --tls-client-ca"),
    ]:
        (directory / "access").write_text(text)
        assert cause in refused_start(directory, 2, f"--access={directory}/access", *flags)


def test_a_bad_token_is_explained(directory: Path) -> None:
    echoed = hashlib.sha256(b"secret\n").hexdigest()
    (directory / "access").write_text(f"token-sha256:{echoed} admin *\n")
    with Daemon(*SMALL, f"--access={directory}/access") as daemon:
        info = BUILD / "bin/firmlog", f"--server={daemon.tcp}", "info"
        assert "without a line end" in run("env", "FIRMLOG_TOKEN=secret", *info).stderr


@pytest.mark.parametrize(
    ("shift", "cause"), [("-40d", "it expired at"), ("+1d", "not valid until")]
)
def test_a_certificate_must_be_valid_now(directory: Path, shift: str, cause: str) -> None:
    cert, key = certify(directory / "bad", shift=shift)
    good, good_key = certify(directory / "good")
    group = "--group=g", "--member=a", "--etcd=127.0.0.1:1", "--peer-listen=127.0.0.1:0"
    for flags in [
        (f"--tls-cert={cert}", f"--tls-key={key}"),
        (f"--tls-cert={good}", f"--tls-key={good_key}", f"--tls-client-ca={cert}"),
        (*group, f"--peer-tls-ca={good}", f"--peer-tls-cert={cert}", f"--peer-tls-key={key}"),
        (*group, f"--etcd-tls-ca={good}", f"--etcd-tls-cert={cert}", f"--etcd-tls-key={key}"),
        (*group, f"--etcd-tls-ca={cert}"),
    ]:
        assert cause in refused_start(directory, 2, *flags), flags


def test_sighup_reloads_and_names_what_needs_a_restart(directory: Path) -> None:
    config, access = directory / "config", directory / "access"
    config.write_text(f"access = {access}\nspin = 0s\nscrub-every = 1h\n")
    access.write_text(ADMIN + "cert:billing append a")
    with Daemon(*SMALL, *mutual_tls(directory), f"--config={config}") as daemon:
        output(BUILD / "bin/firmlog", f"--server={daemon.address('ring')}", "create", "a")
        said = hang_up(daemon)
        assert "loaded the certificate" in said
        assert "loaded the access file" in said
        assert "the settings have not changed" in said

        config.write_text(f"access = {access}\nspin = 1us\nmax-logs = 5\n")
        assert "need a restart: max-logs, scrub-every, spin\n" in hang_up(daemon)

        config.write_text("spin: 1us\n")
        access.write_text("nonsense\n")
        said = hang_up(daemon)
        assert 'config", line 1: expected "key = value"' in said
        assert "line 1: expected WHO RIGHTS LOGS; keeping what was loaded" in said
        assert append_with_certificate(daemon, directory).returncode == 0

        certify(directory / "own", shift="-40d")
        assert "it expired at" in hang_up(daemon)
        daemon.stop()
