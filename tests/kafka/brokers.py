"""Daemons that serve Kafka's protocol, alone or in a group, and the way to start Kafka's tools."""

import contextlib
import json
from typing import Any, TypeVar

from group import Group, running_group
from harness import ROOT, Daemon, reserve_port
from victim import Victim

BUILT = ROOT / "build/kafka"
_Kind = TypeVar("_Kind", bound="Broker")


class Broker(Victim):
    """`kafka` is its address, which a restart keeps. The last of a repeated flag counts."""

    def __init__(self, *flags: str, parent: str | None = None, start: bool = True) -> None:
        self._kafka_port = reserve_port()
        self.kafka = f"127.0.0.1:{self._kafka_port.getsockname()[1]}"
        super().__init__("emulated", f"--kafka-listen={self.kafka}", *flags, parent=parent)
        if start:
            self.start()

    def __enter__(self: _Kind) -> _Kind:
        return self

    def __exit__(self, *failure: object) -> None:
        super().__exit__(*failure)
        self._kafka_port.close()

    def scrape(self) -> dict[str, float]:
        lines = self.cli("metrics").decode().splitlines()
        pairs = (line.rsplit(" ", 1) for line in lines if line[0] != "#")
        return {series: float(value) for series, value in pairs}


def native(daemon: Daemon, *arguments: str) -> list[Any]:
    """What a command of `firmlog` prints as JSON."""
    return [json.loads(line) for line in daemon.cli("--json", *arguments).splitlines()]


def running_brokers(*flags: str) -> contextlib.AbstractContextManager[Group]:
    """A group of three. Call its settle() before relying on its `leader`."""
    return running_group(*flags, make=Broker)


def kafka_address(*members: Daemon) -> str:
    """The bootstrap list for these members of running_brokers()."""
    return ",".join(member.kafka for member in members if isinstance(member, Broker))


def java(main_class: str, profile: str = "") -> list[str]:
    """The command for a class, after write_kafka_classpath of scripts/kafka.sh."""
    jars = (BUILT / (f"{profile}.classpath" if profile else "classpath")).read_text()
    return ["java", "-cp", f"{BUILT}/java/classes:{jars}", main_class]
