"""Parsing the daemon's address, and finding its socket."""

from __future__ import annotations

import os
import re
import socket
import stat
from typing import Literal, NamedTuple

from firmlog._errors import (
    FirmlogError,
    InvalidArgumentError,
    PermissionDeniedError,
    UnavailableError,
)

_DEFAULT_ADDRESS = "127.0.0.1:7420"
_ROOT_DIRECTORY = "/run/firmlog"
_MAX_SOCKET_PATH_BYTES = 107
_HOST = r"(?:[\w.-]+|\[[\w.:-]+\])"
_HOST_AND_PORT = re.compile(_HOST + r":(\d{1,5})", re.ASCII)
# Why a text is not HOST:PORT: the first that matches.
_FAULTS = [
    (r"^$", "an entry is empty"),
    (r"[^\x00-\x7f]", "it has a character that is not ASCII"),
    (r"://", "a URL is not an address"),
    (r"/", "a path needs unix: or ring:"),
    (r"[\s;]", "only commas separate addresses"),
    (r"^(:[^:]*|\d+)$", "it has no host, such as 127.0.0.1"),
    (rf"^{_HOST}$", "it has no port, such as 7420"),
    (r"^(?!\[).*:.*:", "an IPv6 host goes in brackets, like [::1]:7420"),
    (rf"^{_HOST}:[^:]*$", "its port is not a number from 1 to 65535"),
    (r"", "its host has a character that no name has"),
]


class Endpoint(NamedTuple):
    kind: Literal["tcp", "unix", "ring"]
    target: str  # HOST:PORT, or a socket's path. Empty means the default socket.


def parse(address: str | None) -> list[Endpoint]:
    source = "" if address else " in $FIRMLOG_SERVER"
    address = address or os.environ.get("FIRMLOG_SERVER") or _DEFAULT_ADDRESS
    endpoints = []
    for item in address.split(","):
        text = item.strip()
        if text.startswith(("ring:", "unix:")):
            endpoint = Endpoint("ring" if text.startswith("ring:") else "unix", text[5:])
            fault = _fault_of_path(endpoint.target)
        else:
            endpoint = Endpoint("tcp", text)
            fault = "" if is_host_and_port(text) else _fault_of_host_and_port(text)
        if fault:
            raise InvalidArgumentError(
                f"bad address {(text or address)[:128]!r}{source}: {fault}; "
                "use HOST:PORT, unix:PATH or ring:PATH"
            )
        endpoints.append(endpoint)
    return endpoints


def is_host_and_port(text: str) -> bool:
    match = _HOST_AND_PORT.fullmatch(text)
    return match is not None and 1 <= int(match[1]) <= 65535


def _fault_of_host_and_port(text: str) -> str:
    return next(fault for pattern, fault in _FAULTS if re.search(pattern, text, re.ASCII))


def _fault_of_path(path: str) -> str:
    if len(os.fsencode(path)) > _MAX_SOCKET_PATH_BYTES or "\0" in path:
        return f"a socket's path has at most {_MAX_SOCKET_PATH_BYTES} bytes, and no NUL"
    if path == "//":
        return "a URL is not an address"
    if path.startswith(("~", "$")):
        return f"the shell has not expanded its {path[0]}"
    return "a space follows the colon" if path.startswith(" ") else ""


def _default_directories() -> list[str]:
    user = os.geteuid()
    if user == 0:
        return [_ROOT_DIRECTORY]
    runtime = os.environ.get("XDG_RUNTIME_DIR", "")
    own = f"{runtime}/firmlog" if runtime.startswith("/") else f"/tmp/firmlog-{user}"
    try:
        info = os.lstat(own)
    except OSError:
        return [own, _ROOT_DIRECTORY]
    # Anybody can make a directory in /tmp, and so pose as the daemon.
    trusted = stat.S_ISDIR(info.st_mode) and info.st_uid == user
    return [own, _ROOT_DIRECTORY] if trusted else [_ROOT_DIRECTORY]


def find_socket(path: str, timeout: float) -> str:
    """Returns a path that takes connections. gRPC would not say why one does not."""
    paths = [path] if path else [f"{d}/firmlog.sock" for d in _default_directories()]
    failures: list[FirmlogError] = []
    for candidate in paths:
        try:
            with socket.socket(socket.AF_UNIX) as probe:
                probe.settimeout(timeout)
                probe.connect(candidate)
        except PermissionError:
            raise PermissionDeniedError(
                f"no permission to use the socket {candidate!r}: join its group, "
                "or have the daemon use another"
            ) from None
        except OSError as error:
            cause = error.strerror or error
            failures.append(UnavailableError(f"cannot reach a daemon at {candidate!r}: {cause}"))
        else:
            return candidate
    raise failures[0]
