"""A failed handshake names its cause, in the client's error and in the daemon's messages."""

import contextlib
import re
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import pytest

from harness import LANGUAGES, Daemon, Driver, RefusedError, certify, eventually


class Fault(NamedTuple):
    """Each cause is a pattern, since every TLS library has its own words."""

    client_says: str
    daemon_says: str
    served: str | None = "logs.example"
    trusted: str | None = "ca"
    name: str = "logs.example"
    own: str | None = "app"


HEADERS_FRAME = 1
# A client that rejects the daemon's certificate need not tell it why.
REJECTED = "alert|closed"
FAULTS = {
    "unknown authority": Fault(
        "unknown authority|local issuer|self.signed|valid certification path",
        REJECTED,
        trusted="stranger",
    ),
    "wrong name": Fault(r"other\.example", "", name="other.example"),
    "expired": Fault("has expired", REJECTED, served="lapsed"),
    "no client certificate": Fault("certificate.required", "certificate", own=None),
    "another authority": Fault("unknown.ca|authority", "certificate", own="stranger"),
    "expired client": Fault("expired", "expired", own="old"),
    "client without TLS": Fault("needs TLS", "not use TLS", trusted=None),
    "daemon without TLS": Fault("not (use|look like a|an SSL/) ?TLS", "no TLS", served=None),
}


@contextlib.contextmanager
def long_ago() -> Iterator[None]:
    """For the programs that start meanwhile."""
    (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LD_PRELOAD", str(library))
        patch.setenv("FAKETIME", "-100d")
        patch.setenv("FAKETIME_DONT_FAKE_MONOTONIC", "1")
        yield


@pytest.fixture(scope="module")
def files(tmp_path_factory: pytest.TempPathFactory) -> Path:
    directory = tmp_path_factory.mktemp("handshakes")
    with long_ago():
        certify(directory, "ca", days=1000)
        for name, subject in ("lapsed", "logs.example"), ("old", "app"):
            for file in certify(directory, subject, "ca"):
                file.rename(file.with_stem(name))
    for name in "logs.example", "app":
        certify(directory, name, "ca")
    certify(directory, "stranger")
    return directory


def failure_of_command(daemon: Daemon, tls: dict[str, str]) -> str:
    flags = [f"--tls-{name.removesuffix('_file')}={value}" for name, value in tls.items()]
    result = daemon.run("grpc", *(flag.replace("server_", "") for flag in flags), "list")
    assert result.returncode != 0
    return result.stderr.splitlines()[-1]


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
@pytest.mark.parametrize("language", ["command", *(n for n in LANGUAGES if n != "asyncio")])
def test_both_sides_name_the_cause(
    driver_of: Callable[[str], Driver], files: Path, language: str, fault: Fault
) -> None:
    flags = ["--medium=emulated", "--journal-size=16MiB"]
    if fault.served:
        flags += [f"--tls-cert={files / fault.served}.crt", f"--tls-key={files / fault.served}.key"]
        flags += [f"--tls-client-ca={files}/ca.crt"]
    tls = {}
    if fault.trusted:
        tls = {"ca_file": f"{files / fault.trusted}.crt", "server_name": fault.name}
        if fault.own:
            tls["cert_file"] = f"{files / fault.own}.crt"
            tls["key_file"] = f"{files / fault.own}.key"

    with Daemon(*flags, start=False) as daemon:
        # It refuses to start with a certificate that has expired.
        with long_ago() if fault.served == "lapsed" else contextlib.nullcontext():
            daemon.start()
        if language == "command":
            message = failure_of_command(daemon, tls)
        else:
            with pytest.raises(RefusedError) as raised:
                driver_of(language).connect(address=daemon.tcp, **({"tls": tls} if tls else {}))
            assert raised.value.error.reason == "unavailable"
            message = raised.value.error.message
        assert re.search(fault.client_says, message, re.IGNORECASE)
        # gRPC's core checks the name only after the handshake, which the daemon sees succeed.
        if fault.daemon_says:
            warning = rf"handshake with 127\.0\.0\.1 failed: .*({fault.daemon_says})"
            eventually(lambda: "handshake with" in daemon.output())
            assert re.search(warning, daemon.output())


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_client_without_tls_sends_no_call_and_so_no_token(
    driver_of: Callable[[str], Driver], files: Path, language: str
) -> None:
    served = f"--tls-cert={files}/logs.example.crt", f"--tls-key={files}/logs.example.key"
    overheard: list[bytes] = []

    class Eavesdropper(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            host, port = daemon.tcp.split(":")
            with socket.create_connection((host, int(port))) as onward:
                heard = self.request.recv(1 << 16)
                onward.sendall(heard)
                self.wfile.write(onward.recv(1 << 16))
                with contextlib.suppress(ConnectionError):
                    while more := self.request.recv(1 << 16):
                        heard += more
                overheard.append(heard)

    with (
        Daemon("--medium=emulated", "--journal-size=16MiB", *served) as daemon,
        socketserver.ThreadingTCPServer(("127.0.0.1", 0), Eavesdropper) as relay,
    ):
        threading.Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
        with pytest.raises(RefusedError, match="needs TLS"):
            driver_of(language).connect(address=f"127.0.0.1:{relay.server_address[1]}", token="t")
        relay.shutdown()
    assert overheard
    for heard in overheard:
        frames = heard.partition(b"SM\r\n\r\n")[2]
        while frames:
            assert frames[3] != HEADERS_FRAME
            frames = frames[9 + int.from_bytes(frames[:3], "big") :]
