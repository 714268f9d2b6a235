"""Finds a daemon among the endpoints, and makes gRPC calls to it."""

from __future__ import annotations

import dataclasses
import os
import re
import ssl
import threading
import time
import urllib.parse
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import grpc
from google.protobuf.message import Message

from firmlog import _address, _checks, _errors, _waiting
from firmlog._address import Endpoint
from firmlog._errors import (
    GROUP_REFUSALS,
    PERMANENT,
    CancelledError,
    FirmlogError,
    InvalidArgumentError,
    Outcome,
    UnavailableError,
)
from firmlog._link import Link, cancellation, note_use_of_grpc
from firmlog._route import Route
from firmlog._shelter import sheltered
from firmlog._tls_failure import find_tls_failure
from firmlog._types import Tls
from firmlog._vigil import Vigil
from firmlog.v1 import firmlog_pb2 as pb

# How long an attempt waits for an endpoint that stays silent.
_ATTEMPT_SECONDS = 5.0
# The same, if there are other endpoints. A daemon in use that has been quiet for
# the period is asked for a sign of life, and has as long to give it.
_SILENCE_SECONDS = 2.0
_WATCH_PERIOD_SECONDS = 0.5
# The endpoints share a short timeout, but none gets less than this.
_LEAST_ATTEMPT_SECONDS = 0.25
# Connecting goes on between attempts for this long, as a slow name server needs.
_CONNECTING_SECONDS = 30.0
# A call that cannot be retried first checks a connection that has been quiet
# for longer. Otherwise every restart of the daemon would cost an unknown outcome.
FRESH_SECONDS = 0.005

_T = TypeVar("_T")
_Response = TypeVar("_Response", bound=Message)


@dataclasses.dataclass(frozen=True)
class Settings:
    """All that it takes to connect; see connect()."""

    endpoints: list[Endpoint]
    timeout: float
    tls: Tls | None
    token: str | None = dataclasses.field(repr=False)
    max_buffered_bytes: int = 32 << 20
    exactly_once: bool = True
    spin: float = 0.0
    flush_at_exit: bool = False


def _read_pem(path: str | os.PathLike[str] | None) -> bytes | None:
    if path is None:
        return None
    try:
        text = Path(path).read_bytes()
    except OSError as error:
        problem = error.strerror
    else:
        if b"-----BEGIN " in text:
            return text
        problem = "it is not in PEM form"
    raise InvalidArgumentError(f"cannot use the TLS file {os.fspath(path)!r}: {problem}")


def _credentials(tls: Tls) -> grpc.ChannelCredentials:
    if (tls.cert_file is None) != (tls.key_file is None):
        raise InvalidArgumentError("a client certificate and its key must be given together")
    # Left to itself, grpcio trusts its own bundle and not the system's.
    authorities = tls.ca_file or ssl.get_default_verify_paths().cafile
    return grpc.ssl_channel_credentials(
        _read_pem(authorities), _read_pem(tls.key_file), _read_pem(tls.cert_file)
    )


def _unreachable(endpoint: Endpoint, error: FirmlogError) -> FirmlogError:
    if isinstance(error, _errors.PermissionDeniedError):
        return _errors.with_outcome(error, Outcome.NOT_WRITTEN)
    cause = error.message
    if "an http1.x server" in cause:
        cause = "it does not answer in HTTP/2: the port needs TLS, or is not for gRPC"
    return UnavailableError(f"cannot reach a daemon at {endpoint.target!r}: {cause}")


class Connector:
    """The way to the daemon. Thread-safe. Deadlines are on time.monotonic()."""

    def __init__(self, settings: Settings) -> None:
        tls, token = settings.tls, settings.token
        if token and not re.fullmatch("[!-~]+", token):
            raise InvalidArgumentError("the token must be printable ASCII, without spaces")
        self.settings = settings
        self.client_id = os.urandom(16)
        self.route = Route(settings.endpoints)
        self.vigil = Vigil(settings.timeout)
        self._server_name = tls.server_name if tls else None
        self._credentials = _credentials(tls) if tls else None
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self._lock = threading.RLock()
        self._link: Link | None = None
        self._connecting: dict[Endpoint, Link] = {}  # Those that no attempt is waiting for.
        # The open channels, also of links that are still connecting. A link that is
        # replaced lives on while something uses it; the watcher then closes its channel.
        self._channels: dict[grpc.Channel, weakref.ref[Link]] = {}
        self._watching = False
        self._stop_watching = threading.Event()
        self._sleepers: set[threading.Event] = set()
        self._closed: FirmlogError | None = None

    def deadline(self, timeout: float | None) -> float:
        if timeout is None:
            return time.monotonic() + self.settings.timeout
        return time.monotonic() + _checks.seconds("timeout", timeout)

    @property
    def is_connecting(self) -> bool:
        """Says whether an endpoint has yet to answer or to refuse."""
        return bool(self._connecting)

    def check_live(self, outcome: Outcome = Outcome.NOT_WRITTEN) -> None:
        """Raises if the client was closed, or this thread's work cancelled."""
        if self._closed:
            raise _errors.with_outcome(self._closed, outcome) from None
        if (scope := cancellation.get()) and scope.event.is_set():
            raise CancelledError("the call was cancelled", outcome) from None

    def pause(self, seconds: float, deadline: float, cause: FirmlogError) -> None:
        """Sleeps before another attempt, or raises if there is to be none."""
        scope = cancellation.get()
        event = scope.event if scope else threading.Event()
        with self._lock:
            self.check_live()
            self._sleepers.add(event)
        try:
            _waiting.in_slices(event.wait, min(seconds, deadline - time.monotonic()))
        finally:
            with self._lock:
                self._sleepers.discard(event)
        self.check_live()
        if time.monotonic() >= deadline:
            raise _errors.timed_out(cause) from None

    def try_endpoints(self, deadline: float, attempt: Callable[[Endpoint, float], _T]) -> _T:
        """Makes one round of the endpoints, until an attempt succeeds."""
        failures = []
        limit = _SILENCE_SECONDS if self.route.has_choice else _ATTEMPT_SECONDS
        self.check_live()
        for left in range(self.route.round_size, 0, -1):
            endpoint = self.route.current
            now = time.monotonic()
            share = max(_LEAST_ATTEMPT_SECONDS, min((deadline - now) / left, limit))
            try:
                return attempt(endpoint, min(deadline, now + share))
            except FirmlogError as error:
                failures.append(_errors.duplicate(error))  # Its traceback would keep links.
            self.check_live()
            self.route.leave(endpoint, failures[-1])
            if time.monotonic() >= deadline:
                break
        # The round is worth repeating if any one endpoint is.
        raise next((f for f in failures if not isinstance(f, PERMANENT)), failures[0])

    def link(self, deadline: float, *, fresh: bool = False) -> Link:
        return self.try_endpoints(deadline, lambda e, limit: self.link_to(e, limit, fresh=fresh))

    def link_to(self, endpoint: Endpoint, deadline: float, *, fresh: bool) -> Link:
        """Returns a link that has reached a daemon: just now, if it is to be `fresh`."""
        link = self._link
        if link and link.endpoint == endpoint:
            if not fresh or time.monotonic() - link.last_heard <= FRESH_SECONDS:
                return link
            try:
                link.call("GetInfo", pb.GetInfoRequest(), deadline)
            except UnavailableError:
                self._drop(link.channel)
            except FirmlogError as error:
                # Others may be using the link, and have more patience.
                raise _unreachable(endpoint, error) from None
            else:
                return link
        return self._new_link(endpoint, deadline)

    def _new_link(self, endpoint: Endpoint, deadline: float) -> Link:
        link = self._take_connecting(endpoint) or Link(
            self._new_channel(endpoint, deadline), endpoint, self._metadata
        )
        wanted = False
        try:
            with self._lock:
                self.check_live()
                self._channels[link.channel] = weakref.ref(link)
            link.call("GetInfo", pb.GetInfoRequest(), deadline)
            with self._lock:
                if self.route.has_choice and not self._watching:
                    threading.Thread(target=self._watch, name="firmlog-watch", daemon=True).start()
                    self._watching = True
                # Of several threads that connected at once, the first wins.
                if self._link is None or self._link.endpoint != endpoint:
                    self._link, wanted = link, True
                return self._link
        except FirmlogError as error:
            if isinstance(error, _errors.DeadlineExceededError):
                wanted = True
                self._keep_connecting(link)
            elif isinstance(error, UnavailableError) and (tls := self.settings.tls):
                cause = find_tls_failure(endpoint.target, tls, error.message, deadline)
                error = UnavailableError(cause or error.message)
            raise _unreachable(endpoint, error) from None
        finally:
            if not wanted:
                self._drop(link.channel)

    def _take_connecting(self, endpoint: Endpoint) -> Link | None:
        with self._lock:
            oldest = time.monotonic() - _CONNECTING_SECONDS
            expired = [link for link in self._connecting.values() if link.made_at < oldest]
            for link in expired:
                del self._connecting[link.endpoint]
            taken = self._connecting.pop(endpoint, None)
        for link in expired:
            self._drop(link.channel)
        return taken

    def _keep_connecting(self, link: Link) -> None:
        """Of two to one endpoint, the older is kept."""
        with self._lock:
            other = self._connecting.setdefault(link.endpoint, link)
            if other.made_at > link.made_at:
                self._connecting[link.endpoint], spare = link, other
            else:
                spare = link
        if other is not link:
            self._drop(spare.channel)

    def _watch(self) -> None:
        """Closes the links that nothing uses, and those whose daemons stop answering."""
        while not self._stop_watching.wait(_WATCH_PERIOD_SECONDS):
            with self._lock:
                channels = list(self._channels.items())
            for channel, reference in channels:
                self._check(channel, reference())

    def _check(self, channel: grpc.Channel, link: Link | None) -> None:
        if link is None:
            self._drop(channel)
            return
        heard, asked = link.last_heard, time.monotonic()
        if not heard or asked - heard < _WATCH_PERIOD_SECONDS / 2:
            return
        try:
            link.call("GetInfo", pb.GetInfoRequest(), asked + _SILENCE_SECONDS)
        except FirmlogError as error:
            # The calls on a link that is broken find out by themselves.
            if isinstance(error, _errors.DeadlineExceededError) and link.last_heard == heard:
                link.silent = True
                self.reroute(link, _errors.went_silent())

    def _new_channel(self, endpoint: Endpoint, deadline: float) -> grpc.Channel:
        note_use_of_grpc()
        kind, target = endpoint
        options: list[tuple[str, int | str]] = [
            ("grpc.enable_retries", 0),
            ("grpc.enable_http_proxy", 0),
            ("grpc.service_config_disable_resolution", 1),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.keepalive_time_ms", 10_000),
            ("grpc.keepalive_timeout_ms", 20_000),
            # Newer versions go by this one, also for the pings that size their windows.
            ("grpc.http2.ping_timeout_ms", 20_000),
            ("grpc.http2.max_pings_without_data", 0),
        ]
        if kind != "tcp":
            path = _address.find_socket(target, max(0.0, deadline - time.monotonic()))
            # Two slashes would start a URI's authority.
            quoted = urllib.parse.quote(re.sub(b"^/+", b"/", os.fsencode(path)))
            options.append(("grpc.default_authority", "localhost"))
            return grpc.insecure_channel(f"unix:{quoted}", options)
        if self._credentials is None:
            return grpc.insecure_channel(f"dns:///{target}", options)
        if self._server_name:
            options.append(("grpc.ssl_target_name_override", self._server_name))
        return grpc.secure_channel(f"dns:///{target}", self._credentials, options)

    def _drop(self, channel: grpc.Channel) -> None:
        with self._lock:
            if self._link and self._link.channel is channel:
                self._link = None
            self._channels.pop(channel, None)
        sheltered(channel.close)

    def reroute(self, link: Link | None, failure: FirmlogError) -> bool:
        """Says whether a call is worth making again, and if so turns to the endpoint for that.

        Without a `link`, the failure is that of getting one.
        """
        if link:
            if not isinstance(failure, (UnavailableError, *GROUP_REFUSALS)):
                return False
            self.route.leave(link.endpoint, failure)
            if isinstance(failure, UnavailableError):
                self._drop(link.channel)
        return not self.route.is_final(failure)

    def call(
        self, request: Message, kind: type[_Response], deadline: float, *, changes: bool
    ) -> _Response:
        """Retries until the deadline, unless an attempt may have changed something."""
        method = kind.__name__.removesuffix("Response")
        pauses = self.route.pauses()
        cause = None
        while True:
            link = None
            try:
                link = self.link(deadline, fresh=changes)
                response: _Response = link.call(method, request, deadline)
            except FirmlogError as error:
                outcome = error.outcome if changes else Outcome.NOT_WRITTEN
                failure = _errors.with_outcome(error, outcome)
            else:
                return response
            if isinstance(failure, UnavailableError):
                self.check_live(outcome)
            if not self.reroute(link, failure) or outcome is Outcome.UNKNOWN:
                late = isinstance(failure, _errors.DeadlineExceededError)
                reported = _errors.blame(cause, failure) if late else failure
                raise _errors.with_outcome(reported, outcome)
            # An attempt that the deadline cut short says little.
            if not cause or time.monotonic() < deadline:
                cause = _errors.blame(cause, failure)
            self.pause(next(pauses), deadline, cause)

    def close(self) -> None:
        """Cancels the calls that are under way, and all later ones."""
        with self._lock:
            self._closed = self._closed or _errors.client_closed()
            channels = list(self._channels)
            self._stop_watching.set()
            for event in self._sleepers:
                event.set()
        for channel in channels:
            self._drop(channel)

    def abandon(self, reason: FirmlogError) -> None:
        """Refuses all calls, without touching what another process owns."""
        self._closed = reason
