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
_HOST_AND_PORT = re.compile(r"(?:[\w.-]+|\[[\w.:-]+\]):(\d{1,5})", re.ASCII)


class Endpoint(NamedTuple):
    kind: Literal["tcp", "unix", "ring"]
    target: str  # HOST:PORT, or a socket's path. Empty means the default socket.


def parse(address: str | None) -> list[Endpoint]:
    address = address or os.environ.get("FIRMLOG_SERVER") or _DEFAULT_ADDRESS
    return [_parse_one(text.strip()) for text in address.split(",")]


def is_host_and_port(text: str) -> bool:
    match = _HOST_AND_PORT.fullmatch(text)
    return match is not None and 1 <= int(match[1]) <= 65535


def _parse_one(text: str) -> Endpoint:
    if text.startswith(("ring:", "unix:")):
        path = text[5:]
        if len(os.fsencode(path)) > _MAX_SOCKET_PATH_BYTES or "\0" in path:
            raise InvalidArgumentError(
                f"bad socket path {path!r}: use at most {_MAX_SOCKET_PATH_BYTES} bytes, and no NUL"
            )
        return Endpoint("ring" if text.startswith("ring:") else "unix", path)
    if not is_host_and_port(text):
        raise InvalidArgumentError(f"bad address {text!r}: use HOST:PORT, unix:PATH or ring:PATH")
    return Endpoint("tcp", text)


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
