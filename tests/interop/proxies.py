"""Runs nginx or HAProxy on loopback, in front of a daemon."""

import contextlib
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import eventually, reserved_address


def _nginx(directory: Path, address: str, daemon: str, keys: Path | None) -> list[str | Path]:
    tls = f"""
        ssl_certificate {keys}/logs.example.crt;
        ssl_certificate_key {keys}/logs.example.key;
        grpc_ssl_verify on;
        grpc_ssl_name logs.example;
        grpc_ssl_trusted_certificate {keys}/ca.crt;"""
    kinds = "client_body", "fastcgi", "proxy", "scgi", "uwsgi"
    # As one process it keeps its user, whom the daemon admits.
    (directory / "config").write_text(f"""
        daemon off;
        master_process off;
        pid pid;
        events {{}}
        http {{
          access_log off;
          {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
          server {{
            listen {address} http2 {"ssl" if keys else ""};
            {tls if keys else ""}
            client_max_body_size 0;
            client_body_timeout 1d;
            grpc_read_timeout 1d;
            grpc_send_timeout 1d;
            location / {{ grpc_pass {"grpcs" if keys else "grpc"}://{daemon}; }}
          }}
        }}""")
    return ["nginx", "-p", directory, "-c", "config", "-e", "stderr"]


def _haproxy(directory: Path, address: str, daemon: str, keys: Path | None) -> list[str | Path]:
    front = back = "proto h2"
    if keys:
        pair = [(keys / f"logs.example.{kind}").read_text() for kind in ("crt", "key")]
        (directory / "pair").write_text("".join(pair))
        front = f"ssl crt {directory}/pair alpn h2"
        back = f"ssl ca-file {keys}/ca.crt verifyhost logs.example alpn h2"
    (directory / "config").write_text(f"""
        global
          maxconn 100
        listen firmlog
          mode http
          timeout connect 5s
          timeout client 1d
          timeout server 1d
          bind {address} {front}
          server daemon {daemon} {back}\n""")
    return ["haproxy", "-db", "-f", directory / "config"]


PROXIES = {"nginx": _nginx, "haproxy": _haproxy}


@contextlib.contextmanager
def proxy(name: str, directory: Path, daemon: str, keys: Path | None) -> Iterator[str]:
    """Yields its address. With `keys`, it uses TLS on both sides."""

    def listens() -> bool:
        assert process.poll() is None
        with socket.socket() as end:
            return end.connect_ex(("127.0.0.1", int(address.split(":")[1]))) == 0

    with (
        reserved_address() as address,
        subprocess.Popen(PROXIES[name](directory, address, daemon, keys)) as process,
    ):
        try:
            eventually(listens)
            yield address
        finally:
            process.kill()
