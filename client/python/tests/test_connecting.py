"""Addresses, the C library, TLS and tokens."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import grpc
import pytest

import firmlog
from harness import Daemon, certify


def test_a_missing_library_says_how_to_get_it(
    daemon: Daemon, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("FIRMLOG_LIBRARY", str(daemon.directory / "none.so"))
    with pytest.raises(firmlog.InvalidArgumentError, match=r"cmake --install.*FIRMLOG_LIBRARY"):
        firmlog.connect(daemon.address("ring"))
    with firmlog.connect(f"{daemon.address('ring')},{daemon.tcp}") as client:
        assert client.log("a").append(b"x").lsn == 1


def test_a_library_that_is_too_old_is_named_so(
    daemon: Daemon, monkeypatch: pytest.MonkeyPatch
) -> None:
    # Today's library refuses this flag as an old one refuses the real one.
    monkeypatch.setattr("firmlog._ring_transport._BATCH_NUMBERED", 1 << 40)
    with firmlog.connect(daemon.address("ring")) as client:
        log = client.log("a")
        for append in log.append, lambda body: log.submit(body).result():
            with pytest.raises(firmlog.InvalidArgumentError, match=r"\.so\.0 is too old") as raised:
                append(b"x")
            assert raised.value.outcome is firmlog.Outcome.NOT_WRITTEN


def test_connect_fails_at_once_unless_told_to_wait(daemon: Daemon, address: str) -> None:
    daemon.kill()
    with pytest.raises(firmlog.UnavailableError, match="cannot reach a daemon at"):
        firmlog.connect(address)
    starter = threading.Timer(0.05, daemon.start)
    starter.start()
    firmlog.connect(address, connect_wait=60).close()
    starter.join()


@pytest.mark.parametrize("kind", ["unix", "ring"])
def test_an_odd_socket_path(daemon: Daemon, kind: str, monkeypatch: pytest.MonkeyPatch) -> None:
    name = "é %41 ?#"
    (daemon.directory / name).symlink_to(daemon.socket)
    monkeypatch.chdir(daemon.directory)
    for lsn, path in enumerate([name, f"//{daemon.directory}/{name}"], 1):
        with firmlog.connect(f"{kind}:{path}") as client:
            assert client.log("a").append(b"x").lsn == lsn


def test_proxy_variables_are_ignored(daemon: Daemon, monkeypatch: pytest.MonkeyPatch) -> None:
    for name in "no_proxy", "no_grpc_proxy":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("grpc_proxy", f"http://{daemon.tcp}")  # It is no proxy.
    firmlog.connect(daemon.tcp).close()


def test_mutual_tls_and_a_token(tmp_path: Path) -> None:
    server_cert, server_key = certify(tmp_path, "logs.test")
    cert, key = certify(tmp_path, "client.test")
    (tmp_path / "access").write_text(f"token-sha256:{sha256(b'secret').hexdigest()} admin *\n")
    good = firmlog.Tls(ca_file=server_cert, cert_file=cert, key_file=key, server_name="logs.test")
    with Daemon(
        *("--medium=emulated", "--journal-size=16MiB", f"--access={tmp_path}/access"),
        *(f"--tls-cert={server_cert}", f"--tls-key={server_key}", f"--tls-client-ca={cert}"),
    ) as daemon:
        with firmlog.connect(daemon.tcp, tls=good, token="secret") as client:
            log = client.log("a")
            log.create()
            assert (log.append(b"1").lsn, log.submit(b"2").result().lsn) == (1, 2)
            assert [record.body for record in log.read()] == [b"1", b"2"]
        refusals: list[tuple[type[Exception], dict[str, Any], str]] = [
            (firmlog.PermissionDeniedError, {}, "wrong"),
            (firmlog.InvalidArgumentError, {}, "two\nlines"),
            (firmlog.UnavailableError, {"ca_file": cert}, "secret"),
            (firmlog.UnavailableError, {"server_name": "other.test"}, "secret"),
            (firmlog.UnavailableError, {"cert_file": None, "key_file": None}, "secret"),
            (firmlog.InvalidArgumentError, {"key_file": None}, "secret"),
            (firmlog.InvalidArgumentError, {"ca_file": tmp_path / "none"}, "secret"),
        ]
        for kind, change, token in refusals:
            with pytest.raises(kind):
                firmlog.connect(daemon.tcp, tls=replace(good, **change), token=token)


def test_a_proxys_bare_refusal_is_a_denial() -> None:
    def refuse(request: bytes, context: Any) -> None:
        context.abort(grpc.StatusCode.UNAUTHENTICATED, "a wrong token")

    methods: Any = {"GetInfo": grpc.unary_unary_rpc_method_handler(refuse)}
    service = grpc.method_handlers_generic_handler("firmlog.v1.LogService", methods)
    proxy = grpc.server(ThreadPoolExecutor(1), [service])
    port = proxy.add_insecure_port("127.0.0.1:0")
    proxy.start()
    with pytest.raises(firmlog.PermissionDeniedError):
        firmlog.connect(f"127.0.0.1:{port}")
    proxy.stop(None).wait()
