"""The rules of "Working a queue" in docs/writing-a-client.md. No I/O, and not thread-safe."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import Protocol

from firmlog import _delivery, _errors, _types
from firmlog._delivery import Delivery
from firmlog._errors import FirmlogError
from firmlog.v1 import firmlog_pb2 as pb

_MAX_MESSAGE_ENTRIES = 2000
# Leaves room within 4 MiB for the rest of a message.
_MAX_SETTLEMENT_BYTES = 3840 << 10
_EXTENSIONS_PER_LEASE = 3
# These concern one record's outputs. Other refusals would meet the next record too.
_BAD_OUTPUTS = (_errors.TooLargeError, _errors.InvalidArgumentError, _errors.ConflictError)


class Handlers(Protocol):
    """Runs a worker's handler. Neither method may wait."""

    def start(self, delivery: Delivery) -> None:
        """Calls the handler. Its end must be reported, even after cancel()."""

    def cancel(self, delivery: Delivery) -> None:
        """Interrupts the handler, if that can be done."""


@dataclasses.dataclass(slots=True)
class _Lease:
    lsn: int
    token: int
    delivery: Delivery
    settlement: pb.Settlement | None = None


class Leases:
    """What one worker holds, through all its calls.

    Attributes:
        failure: Why it stops, unless it was asked to.
    """

    def __init__(
        self, worker: pb.Worker, concurrency: int, prefetch: int, handlers: Handlers
    ) -> None:
        self.stopping = False
        self.failure: BaseException | None = None
        self._worker = worker
        self._concurrency = concurrency
        self._prefetch = prefetch
        self._handlers = handlers
        # By token, and oldest first.
        self._held: dict[int, _Lease] = {}
        self._unstarted: dict[int, _Lease] = {}
        self._unsent: dict[int, pb.Settlement] = {}
        self._running: dict[Delivery, _Lease] = {}
        self._running_lost = 0
        self._introduced = False  # The call has had its first message.
        self._told_capacity = 0
        self._extension_period = math.inf
        self._extended_at = 0.0

    @property
    def are_handlers_running(self) -> bool:
        return bool(self._running)

    @property
    def holds_any(self) -> bool:
        return bool(self._held)

    @property
    def next_extension(self) -> float:
        return self._extended_at + self._extension_period if self._held else math.inf

    @property
    def _capacity(self) -> int:
        # A handler that outlives its lease takes a place that the daemon thinks is free.
        places = self._concurrency - self._running_lost
        return places + self._prefetch if places and not self.stopping else 0

    def stop(self, failure: BaseException | None = None) -> None:
        self.stopping = True
        self.failure = self.failure or failure

    def lose_all(self) -> None:
        for lease in list(self._held.values()):
            self._forget(lease)

    def start_handlers(self) -> None:
        takes_none = not self._capacity
        while self._unstarted and (takes_none or len(self._running) < self._concurrency):
            lease = self._unstarted.pop(next(iter(self._unstarted)))
            if takes_none:
                self._settle(lease, _delivery.released())
            else:
                self._handlers.start(lease.delivery)
                self._running[lease.delivery] = lease

    def handler_ended(self, delivery: Delivery, settlement: pb.Settlement) -> None:
        lease = self._running.pop(delivery)
        if self._held.get(lease.token) is lease:
            self._settle(lease, settlement)
        else:
            self._running_lost -= 1

    def begin_call(self) -> None:
        self._introduced = False
        self._unsent = {t: lease.settlement for t, lease in self._held.items() if lease.settlement}

    def requests(self, now: float) -> Iterator[pb.WorkRequest]:
        """Yields all that the call has yet to be told."""
        capacity = self._capacity
        extends = not self._introduced or now >= self.next_extension
        while extends or self._unsent or capacity != self._told_capacity:
            request = pb.WorkRequest()
            if not self._introduced:
                request.worker.CopyFrom(self._worker)
            if not self._introduced or capacity != self._told_capacity:
                request.capacity = self._told_capacity = capacity
            self._add_settlements(request)
            if extends:
                self._add_held(request)
                self._extended_at = now
            self._introduced, extends = True, False
            yield request

    def take(self, response: pb.WorkResponse, now: float) -> None:
        self._worker.log_id = response.log_id or self._worker.log_id
        self._worker.queue_id = response.queue_id or self._worker.queue_id
        period = response.lease_millis / 1000 / _EXTENSIONS_PER_LEASE
        if period and period != self._extension_period:
            # The leases in hand still end by the old one.
            self._extension_period, self._extended_at = period, -math.inf
        for token in response.settled:
            if lease := self._held.get(token):
                self._forget(lease)
        for refusal in response.refused:
            if lease := self._held.get(refusal.token):
                self._take_refusal(lease, _errors.from_proto(refusal.error))
        if not self._held:
            self._extended_at = now
        for sent in response.deliveries:
            delivery = Delivery(_types.record(sent.record), sent.attempt)
            lease = _Lease(sent.record.lsn, sent.token, delivery)
            self._held[sent.token] = self._unstarted[sent.token] = lease

    def _take_refusal(self, lease: _Lease, error: FirmlogError) -> None:
        had_outputs = lease.settlement and lease.settlement.HasField("commit")
        if isinstance(error, _errors.LeaseLostError):
            self._forget(lease)
        elif had_outputs and isinstance(error, _BAD_OUTPUTS):
            self._settle(lease, _delivery.failed(pb.VERDICT_RETRY, error.message))
        else:
            self.stop(error)
            if had_outputs:
                self._settle(lease, _delivery.released())
            elif lease.settlement:
                self._forget(lease)  # Closing the call releases it, if anything can.

    def _settle(self, lease: _Lease, settlement: pb.Settlement) -> None:
        settlement.lsn, settlement.token = lease.lsn, lease.token
        lease.settlement = self._unsent[lease.token] = settlement

    def _forget(self, lease: _Lease) -> None:
        del self._held[lease.token]
        self._unstarted.pop(lease.token, None)
        self._unsent.pop(lease.token, None)
        if lease.delivery in self._running:
            self._running_lost += 1
            lease.delivery.lease_lost.set()
            self._handlers.cancel(lease.delivery)

    def _add_settlements(self, request: pb.WorkRequest) -> None:
        size = 0
        for settlement in list(itertools.islice(self._unsent.values(), _MAX_MESSAGE_ENTRIES)):
            size += settlement.ByteSize()
            if size > _MAX_SETTLEMENT_BYTES and request.settlements:
                return
            request.settlements.append(self._unsent.pop(settlement.token))

    def _add_held(self, request: pb.WorkRequest) -> None:
        # With more than a message takes, the oldest ran out while the process stood still.
        for lease in list(reversed(self._held.values())):
            if lease.settlement and lease.token not in self._unsent:
                continue
            if len(request.held) < _MAX_MESSAGE_ENTRIES:
                request.held.add(lsn=lease.lsn, token=lease.token)
            elif not lease.settlement:
                self._forget(lease)
