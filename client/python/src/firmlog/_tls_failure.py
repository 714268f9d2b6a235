"""Finds out why a TLS handshake fails, which gRPC keeps to itself."""

from __future__ import annotations

import re
import socket
import ssl
import time
import urllib.parse

from firmlog._types import Tls

_LIMIT_SECONDS = 1.0
_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"


def _greet(address: tuple[str, int], name: str, tls: Tls, seconds: float) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.set_alpn_protocols(["h2"])
    if tls.ca_file:
        context.load_verify_locations(tls.ca_file)
    else:
        context.load_default_certs()
    if tls.cert_file:
        context.load_cert_chain(tls.cert_file, tls.key_file, password="")
    with (
        socket.create_connection(address, seconds / 3) as plain,
        context.wrap_socket(plain, server_hostname=name) as secure,
    ):
        # Under TLS 1.3 a refusal comes only in place of the daemon's first answer.
        secure.sendall(_PREFACE)
        secure.recv(1)


def find_tls_failure(target: str, tls: Tls, complaint: str, deadline: float) -> str | None:
    """Repeats the handshake that gRPC's `complaint` is of. It sends no token."""
    # Looking the name up again could take any time.
    tried = re.search(r"ipv[46]:\[?([^\s\]]+)\]?:(\d+)", urllib.parse.unquote(complaint))
    seconds = min(_LIMIT_SECONDS, deadline - time.monotonic())
    if not tried or seconds <= 0:
        return None
    name = tls.server_name or target.rpartition(":")[0].strip("[]")
    try:
        _greet((tried[1], int(tried[2])), name, tls, seconds)
    except ssl.SSLCertVerificationError as error:
        return f"its certificate is not trusted: {error.verify_message}"
    except (OSError, ValueError) as error:
        reason = str(getattr(error, "reason", ""))
        if reason == "WRONG_VERSION_NUMBER":
            return "it does not use TLS"
        if "_ALERT_" in reason:
            return f"it refused the TLS handshake: {reason.lower().replace('_', ' ')}"
    return None
