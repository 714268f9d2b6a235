"""What bench/peers/run and bench/papers/run share."""

import argparse
import contextlib
import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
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


def add_directories(parser: argparse.ArgumentParser, *flags: tuple[str, Path, str]) -> None:
    for flag, default, meaning in flags:
        text = f"{meaning} (%(default)s)"
        parser.add_argument(flag, type=Path, default=default, metavar="DIR", help=text)


@contextlib.contextmanager
def exiting_on_failure(program: str) -> Iterator[None]:
    try:
        yield
    except (BenchError, OSError, subprocess.TimeoutExpired) as error:
        sys.exit(f"{program}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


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
