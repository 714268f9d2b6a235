"""Follows docs/tutorial.md: types its commands into one shell, and compares what they print."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from harness import BUILD, PATIENCE_SECONDS, ROOT, reserved_address

DAEMON, METRICS, SHOP, PROMETHEUS = (f"127.0.0.1:{port}" for port in (7420, 7421, 8080, 9090))
INSTALLS = r"scripts/run --version$|sudo apt install |\S+ -m venv |\S+pip install |.*dpkg-deb -x "
# These only look, at something that a program in the background is yet to do.
LOOKS = "cat ", "firmlog cursor get ", "firmlog top ", "promtool query "
CURL_REFUSED = 7


def make_checkout(root, own):
    """What the page's first block leaves behind, with addresses of this test's own."""
    (root / "build/tutorial").mkdir(parents=True)
    programs = root / "build/bin"
    programs.mkdir()
    (programs / "firmlog").symlink_to(BUILD / "bin/firmlog")
    flags = f"--listen={own[DAEMON]} --metrics={own[METRICS]} --socket=off --journal-size=16MiB"
    (programs / "firmlogd").write_text(f'#!/bin/sh\nexec "{BUILD}/bin/firmlogd" "$@" {flags}\n')
    (programs / "firmlogd").chmod(0o755)
    config = shutil.copytree(ROOT / "deploy/prometheus", root / "deploy/prometheus")
    config /= "prometheus.yml"
    config.write_text(readdress(config.read_text(), own).replace("15s", "200ms"))


def readdress(text, own):
    """Fails at an address that the test has none for, or that would mean a default one."""
    assert not re.search(r"--server|FIRMLOG_SERVER|connect\([^)]|\$ prometheus (?!.*listen)", text)
    return re.sub(
        r'([\w.]+)(?::|", )(\d{2,5})\b',
        lambda m: m[0].removesuffix(m[2]) + own[f"{m[1]}:{m[2]}"].partition(":")[2],
        text,
    )


@contextlib.contextmanager
def terminal(root, server):
    """Gives a function that runs a command, and returns its exit status and its output."""
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with subprocess.Popen(
        ["bash"],
        cwd=root,
        env={"PATH": path, "HOME": str(root), "FIRMLOG_SERVER": server},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as shell:

        def run(command):
            print(
                f'{{ {command}\n}} </dev/null >"$HOME/out"; echo $?', file=shell.stdin, flush=True
            )
            return int(shell.stdout.readline()), (root / "out").read_text()

        try:
            yield run
        finally:
            os.killpg(shell.pid, signal.SIGKILL)


def check(run, command, shown):
    pattern = re.escape(shown).replace(re.escape("..."), ".*")
    wanted = 128 + signal.SIGKILL if command.startswith("kill -9") else 0
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        status, output = run(command)
        if status == wanted and re.fullmatch(pattern, output, re.DOTALL):
            return
        early = command.startswith(LOOKS) or (command.startswith("curl") and status == CURL_REFUSED)
        assert early, (command, status, output)
        assert time.monotonic() < deadline, (command, status, output)
        time.sleep(0.2)


def test_the_tutorial(tmp_path):
    page = (ROOT / "docs/tutorial.md").read_text()
    blocks = re.findall(r"(?:`(\S+)`:\n\n)?```(\w+)\n(.*?)```", page, re.DOTALL)
    assert all(re.match(INSTALLS, line) for line in blocks[0][2].splitlines())
    assert all((ROOT / path).exists() for path in re.findall(r"deploy/[\w./]+", page))

    with contextlib.ExitStack() as stack:
        own = {
            address: stack.enter_context(reserved_address())
            for address in (DAEMON, METRICS, SHOP, PROMETHEUS)
        }
        blocks = [(name, language, readdress(text, own)) for name, language, text in blocks[1:]]
        make_checkout(tmp_path, own)
        run = stack.enter_context(terminal(tmp_path, own[DAEMON]))
        for name, language, text in blocks:
            if language == "python":
                check(run, f"tee {name} <<'END'\n{text}END", text)
                continue
            assert (language, text[:2]) == ("console", "$ ")
            for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                check(run, *step.split("\n", 1))
        check(run, "wait", "")  # The last command has stopped everything.
