"""Which endpoint to use next, and when."""

from __future__ import annotations

import random
import threading
from collections.abc import Iterator

from firmlog._address import Endpoint, is_host_and_port
from firmlog._errors import GROUP_REFUSALS, PERMANENT, FirmlogError


class Route:
    """Goes round the given endpoints and the leader that was named last. Thread-safe.

    A redirect is a detour of one hop, so members that name each other cannot trap it.
    """

    def __init__(self, given: list[Endpoint]) -> None:
        self._given = given
        self._only_rings = all(endpoint.kind == "ring" for endpoint in given)
        self._lock = threading.RLock()  # A signal handler may make a call.
        self._endpoints = given  # And at most one more. Never shrinks.
        self._position = 0
        self._detour: Endpoint | None = None
        self._met_group = False

    @property
    def current(self) -> Endpoint:
        return self._detour or self._endpoints[self._position]

    @property
    def round_size(self) -> int:
        """How many attempts reach every endpoint."""
        return len(self._endpoints) + bool(self._detour)

    @property
    def has_choice(self) -> bool:
        return len(self._endpoints) > 1

    @property
    def is_lone(self) -> bool:
        """Says whether only one endpoint was given."""
        return len(self._given) == 1

    def pauses(self) -> Iterator[float]:
        """Yields none, then 10 ms, doubling to a limit; shortened at random to spread clients."""
        yield 0.0
        pause = 0.01
        jitter = random.SystemRandom()  # Leaves the program's own seeded numbers alone.
        while True:
            pause = min(pause, 0.1 if self._met_group or len(self._given) > 1 else 1.0)
            yield pause * jitter.uniform(0.75, 1)
            pause *= 2

    def leave(self, endpoint: Endpoint, failure: FirmlogError) -> None:
        """Moves on because of `failure`, unless another thread has already."""
        with self._lock:
            self._met_group |= isinstance(failure, GROUP_REFUSALS)
            if endpoint != self.current:
                return
            if not self._only_rings and is_host_and_port(failure.leader):
                leader = Endpoint("tcp", failure.leader)
                if leader not in self._endpoints:
                    self._endpoints = [*self._given, leader]
                if not self._detour:
                    self._detour = leader
                    return
            position = (self._position + 1) % len(self._endpoints)
            # With the same endpoint twice in a row, a silent one would cost double.
            if self._detour and self._endpoints[position] == endpoint:
                position = (position + 1) % len(self._endpoints)
            self._position, self._detour = position, None

    def is_final(self, failure: FirmlogError) -> bool:
        """Says whether no further attempt can cure `failure`."""
        lone_ring = self._only_rings and self.is_lone
        return isinstance(failure, PERMANENT) or (lone_ring and bool(failure.leader))
