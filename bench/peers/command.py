"""What the benchmarks' commands share."""

import argparse
import contextlib
import os
import platform
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from peers.server import BenchError, Setup, check_directory
from peers.work import Plan

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
PLACES = (
    ("--disk", BUILD / "peers", "on the disk to measure"),
    ("--tmpfs", Path("/dev/shm"), "in memory"),
    ("--bin", BUILD / "bin", "with the firmlogd and firmlog to measure"),
)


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


def new_parser(
    program: str, about: str | None, *, full: object, quick: object, smoke: object
) -> argparse.ArgumentParser:
    """Returns a parser with the flags of a command that keeps and publishes its results."""
    parser = argparse.ArgumentParser(prog=program, description=about, allow_abbrev=False)
    add = parser.add_argument
    add("--quick", dest="plan", action="store_const", const=quick, help="fewer, shorter rounds")
    add("--smoke", dest="plan", action="store_const", const=smoke, help="only see that it runs")
    add("--keep", action="store_true", help="keep the last results that this run does not replace")
    add("--no-build", action="store_true", help="use what is installed and built already")
    add("--publish", action="store_true", help="measure nothing; put the last run in the docs")
    parser.set_defaults(plan=full)
    return parser


@contextlib.contextmanager
def exiting_on_failure(program: str) -> Iterator[None]:
    try:
        yield
    except (BenchError, OSError, subprocess.TimeoutExpired) as error:
        sys.exit(f"{program}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def parse_setup(parser: argparse.ArgumentParser, plan: Plan) -> tuple[argparse.Namespace, Setup]:
    """Adds the flags of a command that only prints its results."""
    parser.add_argument(
        "--no-build", action="store_true", help="use what is installed and built already"
    )
    add_directories(parser, *PLACES)
    arguments = parser.parse_args()
    directories = {medium: getattr(arguments, medium).resolve() for medium in ("disk", "tmpfs")}
    # Unwinding stops the servers and removes their files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return arguments, Setup(plan, (arguments.bin.resolve(),), BUILD, directories)


def run_parts(
    program: str, about: str | None, plan: Plan, parts: dict[str, Callable[[Setup], Iterable[str]]]
) -> None:
    """Prints each part's table. A part is on the medium that it is named for, or else on disk."""
    parser = argparse.ArgumentParser(prog=program, description=about, allow_abbrev=False)
    parser.add_argument("--only", choices=parts, help="one part, of a few minutes at most")
    arguments, setup = parse_setup(parser, plan)
    with exiting_on_failure(program):
        for part in [arguments.only] if arguments.only else parts:
            medium = part if part in setup.directories else "disk"
            check_directory(medium, setup.directories[medium])
            print(*parts[part](setup), sep="\n", end="\n\n", flush=True)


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
