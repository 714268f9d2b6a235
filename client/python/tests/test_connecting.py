"""Addresses, the C library, TLS and tokens."""

import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
import pytest

import firmlog
from harness import Daemon


def test_a_missing_library_says_how_to_get_it(
    daemon: Daemon, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("FIRMLOG_LIBRARY", str(daemon.directory / "none.so"))
    with pytest.raises(firmlog.InvalidArgumentError, match=r"cmake --install.*FIRMLOG_LIBRARY"):
        firmlog.connect(daemon.address("ring"))
    with firmlog.connect(f"{daemon.address('ring')},{daemon.tcp}") as client:
        assert client.log("a").append(b"x").lsn == 1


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


class Gate(grpc.GenericRpcHandler):
    """Passes on the calls that have the right token."""

    def __init__(self, daemon: grpc.Channel) -> None:
        self._daemon = daemon

    def service(self, details: Any) -> Any:
        def relay(requests: Iterator[bytes], context: Any) -> Iterator[bytes]:
            if ("authorization", "Bearer secret") not in context.invocation_metadata():
                context.abort(grpc.StatusCode.UNAUTHENTICATED, "a wrong token")
            call: Any = self._daemon.stream_stream(details.method)
            yield from call(requests)

        return grpc.stream_stream_rpc_method_handler(relay)


def certificate(directory: Path, name: str) -> tuple[Path, Path]:
    key, cert = directory / f"{name}.key", directory / f"{name}.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    names = "-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"
    subprocess.run([*command.split(), *names, "-keyout", key, "-out", cert], check=True)
    return key, cert


def test_mutual_tls_and_a_token(daemon: Daemon, tmp_path: Path) -> None:
    server_key, server_cert = certificate(tmp_path, "logs.test")
    key, cert = certificate(tmp_path, "client.test")
    credentials = grpc.ssl_server_credentials(
        [(server_key.read_bytes(), server_cert.read_bytes())], cert.read_bytes(), True
    )
    good: dict[str, Any] = {
        "ca_file": server_cert,
        "cert_file": cert,
        "key_file": key,
        "server_name": "logs.test",
    }
    with grpc.insecure_channel(daemon.tcp, [("grpc.enable_http_proxy", 0)]) as channel:
        server = grpc.server(ThreadPoolExecutor(8), [Gate(channel)])
        address = f"127.0.0.1:{server.add_secure_port('127.0.0.1:0', credentials)}"
        server.start()
        try:
            with firmlog.connect(address, tls=firmlog.Tls(**good), token="secret") as client:
                log = client.log("a")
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
                    firmlog.connect(address, tls=firmlog.Tls(**good | change), token=token)
        finally:
            server.stop(None).wait()
