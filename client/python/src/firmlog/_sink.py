"""A logging handler's own way to its log.

grpcio hangs or crashes in the child of a process that has used it, and can break
the parent's connections from there. So such a child appends through a helper: a
new interpreter that runs serve(), and ends when the child does.
"""

from __future__ import annotations

import dataclasses
import multiprocessing.spawn
import subprocess
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import TypeAlias

from firmlog import _client, _link, _waiting
from firmlog._connector import Settings
from firmlog._errors import FirmlogError, Outcome, UnavailableError
from firmlog._types import NewRecord

_TICK_SECONDS = 0.25
HELPER_SECONDS = 30.0
HELPER_ERRORS = (OSError, EOFError, subprocess.SubprocessError)
# It forks once more, so that the program's own wait() never meets it. A service manager
# signals every process, and this one must still take the last records.
_HELPER = """import contextlib, os, signal, sys
if os.fork(): os._exit(0)
for number in signal.SIGHUP, signal.SIGINT, signal.SIGTERM: signal.signal(number, signal.SIG_IGN)
sys.path[:] = sys.argv[1:]
from multiprocessing.connection import Connection
from {module} import serve
with contextlib.suppress(EOFError, OSError):
    owner = Connection(0)
    settings = owner.recv()
    owner.send("ready")
    serve(owner, settings)"""

# Is told now and then what holds an append up. It may raise, to stop waiting.
OnDelay: TypeAlias = Callable[[FirmlogError], object]


@dataclasses.dataclass(frozen=True)
class Destination:
    settings: Settings
    log: str
    log_id: int


class Sink:
    """Connects when it has to, also after close(). Thread-safe.

    Attributes:
        starting: A helper is on its way up, so a delay says nothing about the daemon.
    """

    def __init__(self, destination: Destination) -> None:
        self.starting = False
        self._destination = destination
        self._lock = threading.RLock()
        self._client: _client.Client | None = None
        self._helper: Connection | None = None
        self._needs_helper = _link.grpc_was_inherited()

    def append(
        self, records: list[NewRecord], timeout: float, on_delay: OnDelay = lambda _: None
    ) -> None:
        """Returns once they are durable."""
        client = self._connect(timeout)
        if not client:
            with self._lock:
                self._append_through_helper(records, timeout, on_delay)
            return
        log = client.log(self._destination.log, self._destination.log_id)
        future = log.submit_batch(records, timeout=timeout)
        while not future._batch.wait(_TICK_SECONDS):
            on_delay(client._pipeline.obstacle() or UnavailableError("the daemon does not answer"))
        future.result()

    def _connect(self, timeout: float) -> _client.Client | None:
        if self._client or self._needs_helper:
            return self._client
        # If they are a client's, what it chose for its own appends does not apply.
        given = self._destination.settings
        settings = Settings(given.endpoints, min(timeout, given.timeout), given.tls, given.token)
        try:
            client = _client.open_client(settings)
        except RuntimeError:  # Python 3.12 starts no thread during exit.
            self._needs_helper = True
            return None
        with self._lock:
            # Of several threads that connected at once, the first wins.
            self._client = self._client or client
            return self._client

    def _append_through_helper(
        self, records: list[NewRecord], timeout: float, on_delay: OnDelay
    ) -> None:
        helper, self._helper = self._helper, None
        outcome = Outcome.NOT_WRITTEN
        try:
            if not helper or helper.poll():  # One that is idle has only its end to tell.
                helper = self._start_helper()
            helper.send((records, timeout))
            outcome = Outcome.UNKNOWN
            while True:
                _waiting.in_slices(helper.poll)
                done, failure = helper.recv()
                if done:
                    break
                on_delay(failure)
        except HELPER_ERRORS as error:
            message = f"the process that appends for this one failed: {error!r}"
            raise UnavailableError(message, outcome) from None
        self._helper = helper  # After any other end it may still owe an answer.
        if failure:
            raise failure

    def _start_helper(self) -> Connection:
        self.starting = True
        try:
            return start_helper(__name__, self._destination)
        finally:
            self.starting = False

    def close(self) -> None:
        """Cancels what is under way."""
        client, self._client, self._helper = self._client, None, None
        if client:
            client._begin_close(0)
            client._pipeline.closed.wait(_TICK_SECONDS)


def start_helper(module: str, settings: object) -> Connection:
    """Has a new interpreter call the module's serve() with the other end and the settings."""
    ours, theirs = Pipe()
    program = _HELPER.format(module=module)
    with theirs:
        subprocess.run(
            [multiprocessing.spawn.get_executable(), "-c", program, *map(str, sys.path)],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            start_new_session=True,  # It must outlast Ctrl-C, to take the last records.
            timeout=HELPER_SECONDS,
            check=True,
        )
    ours.send(settings)
    if not _waiting.in_slices(ours.poll, HELPER_SECONDS):
        raise TimeoutError("it did not start")
    ours.recv()
    return ours


def serve(owner: Connection, destination: Destination) -> None:
    """Is the helper."""
    sink = Sink(destination)
    while True:
        records, timeout = owner.recv()
        try:
            sink.append(records, timeout, lambda cause: owner.send((False, cause)))
        except FirmlogError as failure:
            owner.send((True, failure))
        else:
            owner.send((True, None))
