"""Mutual TLS, bearer tokens and denied calls."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import Daemon, Driver, certify
from steps import batch, bodies, fails, read

TOKEN = "s3cret"


@pytest.fixture(scope="module")
def files(tmp_path_factory: pytest.TempPathFactory) -> Path:
    directory = tmp_path_factory.mktemp("security")
    certify(directory, "ca")
    certify(directory, "logs.example", "ca")
    certify(directory, "app", "ca")
    certify(directory, "stranger")
    (directory / "access").write_text(
        "cert:app admin app.*\n"
        f"token-sha256:{hashlib.sha256(TOKEN.encode()).hexdigest()} read shared\n"
        f"user:{os.geteuid()} admin shared\n"
        f"user:{os.geteuid()} read app.*\n"
    )
    return directory


@pytest.fixture
def secured(files: Path) -> Iterator[Daemon]:
    with Daemon(
        "--medium=emulated",
        "--journal-size=16MiB",
        f"--tls-cert={files}/logs.example.crt",
        f"--tls-key={files}/logs.example.key",
        f"--tls-client-ca={files}/ca.crt",
        f"--access={files}/access",
    ) as daemon:
        yield daemon


def tls(files: Path, own: str = "app", **changes: str) -> dict[str, str]:
    return {
        "ca_file": f"{files}/ca.crt",
        "cert_file": f"{files}/{own}.crt",
        "key_file": f"{files}/{own}.key",
        "server_name": "logs.example",
    } | changes


def test_rights_come_from_a_certificate_a_token_or_a_user(
    driver: Driver, secured: Daemon, files: Path
) -> None:
    driver.connect(address=secured.tcp, tls=tls(files))
    driver.create_log(log="app.a")
    with fails("permission_denied"):
        driver.create_log(log="shared")

    driver.connect(address=secured.address("ring"))
    driver.create_log(log="shared")
    with fails("permission_denied"):
        driver.append(log="app.a", records=batch(b"denied"))
    with fails("permission_denied"):
        driver.commit(
            appends=[{"log": log, "records": batch(b"no")} for log in ("shared", "app.a")]
        )
    driver.append(log="shared", records=batch(b"by ring"))

    driver.connect(address=secured.tcp, tls=tls(files))
    assert [log.name for log in driver.list_logs().logs] == ["app.a"]
    with fails("permission_denied"):
        read(driver, "shared", follow=True)

    driver.connect(address=secured.tcp, tls=tls(files), token=TOKEN)
    assert [log.name for log in driver.list_logs().logs] == ["app.a", "shared"]
    with fails("permission_denied"):
        driver.append(log="shared", records=batch(b"denied"))
    own = {"log": "app.a", "records": batch(b"1")}
    with fails("permission_denied"):
        driver.commit(appends=[own, own | {"log": "shared"}])
    with fails("permission_denied"):
        driver.commit(appends=[own], cursors=[{"log": "other", "cursor": "c"}])
    driver.commit(appends=[own], cursors=[{"log": "shared", "cursor": "c"}])
    secured.restart()
    driver.append(log="app.a", records=batch(b"2"))
    assert bodies(driver, "app.a") == [b"1", b"2"]
    assert bodies(driver, "shared") == [b"by ring"]
    driver.close()


def test_wrong_credentials_do_not_connect(driver: Driver, secured: Daemon, files: Path) -> None:
    with fails("permission_denied"):
        driver.connect(address=secured.tcp, tls=tls(files), token="wrong")
    for wrong in (
        {},
        {"tls": tls(files, "stranger")},
        {"tls": tls(files, ca_file=f"{files}/stranger.crt")},
        {"tls": tls(files, server_name="other.example")},
    ):
        with fails("unavailable"):
            driver.connect(address=secured.tcp, token=TOKEN, **wrong)
    driver.connect(address=secured.tcp, tls=tls(files), token=TOKEN)
    driver.close()
