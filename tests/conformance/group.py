"""Runs a replicated group: three daemons and a real etcd."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import ROOT, Daemon, background, eventually, reserved_address
from relay import Relay


def refusal_of(member: Daemon) -> str | None:
    """None if the member serves, or else why it does not. A lone ring is never redirected."""
    done = member.run("ring", "--timeout=200ms", "list")
    return done.stderr if done.returncode else None


class Group:
    """After settle(), `leader` serves and the `followers` know of it."""

    def __init__(
        self, members: list[Daemon], relays: list[Relay], etcd: "subprocess.Popen[str]"
    ) -> None:
        self.members = members
        self.etcd = etcd
        self.relays = relays  # If any, the way to each member from the others.
        self.leader = members[0]

    @property
    def followers(self) -> list[Daemon]:
        return [member for member in self.members if member is not self.leader]

    def address(self, transport: str) -> str:
        """All members, the leader last."""
        return ",".join(member.address(transport) for member in [*self.followers, self.leader])

    def settle(self) -> None:
        """Starts the members that were killed, and waits for the group to agree."""
        for member in self.members:
            member.revive()
        eventually(self._agrees)

    def _agrees(self) -> bool:
        answers = {member: refusal_of(member) for member in self.members}
        self.leader = next((m for m, refusal in answers.items() if refusal is None), self.leader)
        return answers[self.leader] is None and all(
            self.leader.tcp in (answers[member] or "") for member in self.followers
        )


@contextlib.contextmanager
def running_etcd(
    address: str = "", launcher: Sequence[str | Path] = ()
) -> Iterator[tuple[str, "subprocess.Popen[str]"]]:
    """Gives its address, which by default is on loopback, and its process."""
    etcd = shutil.which("etcd", path=f"{os.environ['PATH']}:{ROOT}/build/tools/bin")
    if not etcd:
        raise RuntimeError("there is no etcd: run scripts/test conformance")
    with reserved_address() as free, reserved_address() as other, TemporaryDirectory() as data:
        own = address or free
        clients, peers = f"http://{own}", f"http://{other}"
        with background(
            *(*launcher, etcd, f"--data-dir={data}", f"--initial-cluster=default={peers}"),
            *(f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"),
            *(f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"),
            *("--heartbeat-interval=20", "--election-timeout=200"),
        ) as process:
            yield own, process


@contextlib.contextmanager
def running_group(
    *flags: str, relayed: bool = False, make: Callable[..., Daemon] = Daemon
) -> Iterator[Group]:
    """`make` starts a member, given its flags."""
    with contextlib.ExitStack() as stack:
        etcd, etcd_process = stack.enter_context(running_etcd())
        places = [stack.enter_context(reserved_address()) for _ in "abc"]
        relays = [stack.enter_context(Relay(place)) for place in places if relayed]
        members = [
            stack.enter_context(
                make(
                    "--medium=emulated",
                    "--journal-size=16MiB",
                    "--group=conformance",
                    f"--member={name}",
                    f"--etcd={etcd}",
                    f"--peer-listen={places[index]}",
                    f"--peer-advertise={relays[index].address if relayed else places[index]}",
                    *(["--bootstrap"] if name == "a" else []),
                    *flags,
                )
            )
            for index, name in enumerate("abc")
        ]
        yield Group(members, relays, etcd_process)
