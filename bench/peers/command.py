"""What bench/peers/run and bench/papers/run share."""

import argparse
import os
import platform
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from peers.server import BenchError

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"


def some_of(names: Iterable[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        for name in text.split(","):
            if name not in names:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(names)}")
        return text.split(",")

    return parse


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = model[1] if model else platform.machine()
    return f"{len(os.sched_getaffinity(0))} CPUs of {name}, Linux {platform.release()}"


def fill_in(page: Path, command: str, text: str) -> None:
    """Replaces the part of the page that the command's --publish owns."""
    begin, end = f"<!-- {command} --publish writes from here -->\n", "<!-- to here -->\n"
    head, _, rest = page.read_text().partition(begin)
    _, found, tail = rest.partition(end)
    if not found:
        raise BenchError(f"--publish: {page} lacks the lines\n{begin}{end}")
    page.write_text(f"{head}{begin}\n{text}\n{end}{tail}")
