"""A gRPC channel to one daemon, and the calls on it."""

from __future__ import annotations

import contextlib
import contextvars
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

import grpc
from google.protobuf.message import DecodeError, Message

from firmlog import _errors
from firmlog._address import Endpoint
from firmlog._errors import (
    CancelledError,
    FirmlogError,
    InvalidArgumentError,
    Outcome,
    UnavailableError,
)
from firmlog._shelter import sheltered
from firmlog.v1 import firmlog_pb2 as pb

_SERVICE = pb.DESCRIPTOR.services_by_name["LogService"]
_ERROR_TYPE_URL = "type.googleapis.com/firmlog.v1.Error"
# gRPC has no fixed code for a connection that breaks, and a daemon that is
# stopping cancels calls.
_NEAREST: dict[grpc.StatusCode, type[FirmlogError]] = {
    grpc.StatusCode.UNAVAILABLE: UnavailableError,
    grpc.StatusCode.CANCELLED: UnavailableError,
    grpc.StatusCode.UNKNOWN: UnavailableError,
    grpc.StatusCode.INTERNAL: UnavailableError,
    grpc.StatusCode.INVALID_ARGUMENT: InvalidArgumentError,
    grpc.StatusCode.DATA_LOSS: _errors.CorruptError,
    grpc.StatusCode.PERMISSION_DENIED: _errors.PermissionDeniedError,
    grpc.StatusCode.UNAUTHENTICATED: _errors.PermissionDeniedError,
    grpc.StatusCode.DEADLINE_EXCEEDED: _errors.DeadlineExceededError,
}

# The processes that have made a channel: this one, or those that it was forked from.
_users_of_grpc: set[int] = set()


def note_use_of_grpc() -> None:
    _users_of_grpc.add(os.getpid())


def grpc_was_inherited() -> bool:
    return bool(_users_of_grpc - {os.getpid()})


def _from_rpc_error(error: grpc.RpcError) -> FirmlogError:
    call: Any = error  # At run time it is also a grpc.Call.
    for key, value in call.trailing_metadata() or ():
        if key == "grpc-status-details-bin":
            with contextlib.suppress(DecodeError):
                for detail in pb.StatusDetails.FromString(value).details:
                    if detail.type_url == _ERROR_TYPE_URL:
                        return _errors.from_proto(pb.Error.FromString(detail.value))
    kind = _NEAREST.get(call.code(), FirmlogError)
    return kind(call.details() or call.code().name, Outcome.UNKNOWN)


class Cancellation:
    """Lets any thread end the calls that one thread makes in turn."""

    def __init__(self) -> None:
        self.event = threading.Event()
        self._call: Any = None

    def watch(self, call: Any) -> None:
        self._call = call
        if self.event.is_set():
            sheltered(call.cancel)

    def cancel(self) -> None:
        self.event.set()
        if self._call is not None:
            sheltered(self._call.cancel)


# Set on a thread that works for a reader or for a coroutine.
cancellation: contextvars.ContextVar[Cancellation | None] = contextvars.ContextVar(
    "cancellation", default=None
)


class Link:
    """A channel to one endpoint. Thread-safe.

    One that fails is replaced, so that the client's back-off applies and not gRPC's.
    """

    def __init__(
        self, channel: grpc.Channel, endpoint: Endpoint, metadata: tuple[tuple[str, str], ...]
    ) -> None:
        self.channel = channel
        self.endpoint = endpoint
        self.made_at = time.monotonic()
        self.last_heard = 0.0
        self.silent = False  # It was closed for that.
        self._metadata = metadata
        self._asking: Any = None  # Dropping it would cancel it.
        self._methods: dict[str, Any] = {}
        kinds: dict[str, Any] = {
            "AppendSession": channel.stream_stream,
            "Read": channel.unary_stream,
            "Work": channel.stream_stream,
        }
        for method in _SERVICE.methods:
            self._methods[method.name] = kinds.get(method.name, channel.unary_unary)(
                f"/{_SERVICE.full_name}/{method.name}",
                request_serializer=getattr(pb, method.input_type.name).SerializeToString,
                response_deserializer=getattr(pb, method.output_type.name).FromString,
            )

    def explain(self, error: grpc.RpcError) -> FirmlogError:
        """Converts the failure of a call on it."""
        failure = _from_rpc_error(error)
        cut_off = self.silent and isinstance(failure, UnavailableError)
        return _errors.went_silent() if cut_off else failure

    def call(self, method: str, request: Message, deadline: float) -> Any:
        """Makes one attempt at a unary call."""
        scope = cancellation.get()
        return sheltered(lambda: self._call(self._methods[method], request, deadline, scope))

    def _call(
        self, invoke: Any, request: Message, deadline: float, scope: Cancellation | None
    ) -> Any:
        timeout = max(0.0, deadline - time.monotonic())
        try:
            if scope is None:
                response = invoke(request, timeout, self._metadata)
            else:
                future = invoke.future(request, timeout, self._metadata)
                scope.watch(future)
                response = future.result()
        except grpc.RpcError as error:
            raise self.explain(error) from None
        except grpc.FutureCancelledError:
            raise CancelledError("the call was cancelled", Outcome.UNKNOWN) from None
        except ValueError as error:  # Another thread has closed the channel.
            raise UnavailableError(str(error), Outcome.UNKNOWN) from None
        self.last_heard = time.monotonic()
        return response

    def ask_for_a_sign(self, timeout: float) -> None:
        """An answer will show in `last_heard`. For one thread at a time."""
        if self._asking and not self._asking.done():
            return

        def note(asked: Any) -> None:
            if asked.code() is grpc.StatusCode.OK:
                self.last_heard = time.monotonic()

        with contextlib.suppress(ValueError):  # Another thread has closed the channel.
            ask = self._methods["GetInfo"].future
            self._asking = ask(pb.GetInfoRequest(), timeout, self._metadata)
            self._asking.add_done_callback(note)

    def stream(self, method: str, requests: Message | Iterator[Message]) -> Any:
        """Starts a call that yields responses and has a cancel()."""
        # Raises during Python 3.12's exit. grpcio would too, but would then hang on its own call.
        threading.Thread(name="firmlog-trial", daemon=True).start()
        try:
            return sheltered(lambda: self._methods[method](requests, None, self._metadata))
        except ValueError as error:  # Another thread has closed the channel.
            raise UnavailableError(str(error)) from None
