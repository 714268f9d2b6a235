"""Signals, exit and fork, each in a process of its own."""

import subprocess
import sys
import textwrap

import pytest

from harness import Daemon


def run(address: str, program: str) -> subprocess.CompletedProcess[str]:
    start = f"""
        import firmlog, os, signal, sys
        client = firmlog.connect({address!r})
        log = client.log("a")
    """
    source = textwrap.dedent(start) + textwrap.dedent(program)
    done = subprocess.run(
        [sys.executable, "-c", source], capture_output=True, text=True, timeout=90
    )
    assert done.returncode == 0, done.stderr
    return done


def test_exit_flushes_and_reports(address: str, daemon: Daemon) -> None:
    program = """
        import threading
        reader = log.read(follow=True, key="none")
        threading.Thread(target=lambda: next(reader), daemon=True).start()
        for number in range(5000):
            log.submit(str(number))
        log.submit("no", expected_next_lsn=1)
    """
    assert "ConflictError" in run(address, program).stderr
    assert daemon.cli("read", "a").split() == [b"%d" % number for number in range(5000)]


def test_interrupts_lose_and_repeat_nothing(address: str, daemon: Daemon) -> None:
    program = """
        import random
        log.append("0")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        source, number, stored, futures = random.Random(1), 0, [], []
        for _ in range(200):
            try:
                signal.setitimer(signal.ITIMER_REAL, source.uniform(1e-5, 1e-3))
                for _ in range(1000):
                    number += 1
                    if source.random() < 0.05:
                        futures.append((number, log.submit(str(number))))
                    else:
                        stored.append((number, log.append(str(number)).lsn))
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                pass
            client.flush()
        for number, lsn in stored + [(n, future.result().lsn) for n, future in futures]:
            print(number, lsn)
    """
    acknowledged = [line.split() for line in run(address, program).stdout.splitlines()]
    stored = [int(body) for body in daemon.cli("read", "a").split()]
    assert stored == sorted(set(stored))
    assert len(stored) > len(acknowledged) + 1, "no append was interrupted"
    assert all(stored[int(lsn) - 1] == int(number) for number, lsn in acknowledged)


@pytest.mark.parametrize(
    "wait",
    [
        "log.worker('q', print).run()",
        "next(log.read(follow=True))",
        "freeze(); log.append('x', timeout=3600)",
        "freeze(); log.submit('x', timeout=3600).result(3600)",
        "freeze(); log.submit('x', timeout=3600); client.flush()",
    ],
)
def test_a_signal_that_wakes_nobody_is_handled(wait: str, address: str, daemon: Daemon) -> None:
    """Another thread takes it here. So it goes, too, with one that comes just before a wait."""
    program = f"""
        import threading, time
        def freeze():
            os.kill({daemon.pid}, signal.SIGSTOP)
            while open("/proc/{daemon.pid}/stat").read().split()[2] != "T":
                pass
        def take_a_signal():
            time.sleep(0.5)  # Too short a sleep would only make it easier.
            signal.raise_signal(signal.SIGTERM)

        log.create_queue("q")
        signal.signal(signal.SIGTERM, lambda *_: os.write(1, b"handled") and os._exit(0))
        threading.Thread(target=take_a_signal).start()
        {wait}
        os._exit(1)
    """
    assert run(address, program).stdout == "handled"


def test_a_signal_handler_cannot_deadlock(daemon: Daemon) -> None:
    program = f"""
        def handle(*_):
            log.submit("from the handler")
            try:
                client.flush()
            except RuntimeError as error:
                print(error)
            os.kill({daemon.pid}, signal.SIGCONT)

        log.append("first")
        client.flush()
        signal.signal(signal.SIGALRM, handle)
        os.kill({daemon.pid}, signal.SIGSTOP)
        while open("/proc/{daemon.pid}/stat").read().split()[2] != "T":
            pass
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        log.append("second")
    """
    assert "a signal handler cannot wait" in run(daemon.address("ring"), program).stdout
    assert daemon.cli("read", "a") == b"first\nsecond\nfrom the handler\n"


def test_a_forked_child_is_told_why(address: str, daemon: Daemon) -> None:
    program = """
        log.append("before")
        if os.fork() == 0:
            for call in lambda: log.append("no"), log.describe:
                try:
                    call()
                except firmlog.CancelledError as error:
                    print(error, flush=True)
            client.close()
            os._exit(0)
        assert os.wait()[1] == 0
        log.append("after")
    """
    assert run(address, program).stdout.count("does not survive fork()") == 2
    assert daemon.cli("read", "a") == b"before\nafter\n"
