"""The logging handler: its records, and daemons that are absent or frozen."""

import json
import logging
import re
import signal
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from typing import Any

import pytest

import firmlog
from harness import Daemon, eventually


@pytest.fixture
def logger() -> Iterator[logging.Logger]:
    made = logging.Logger("shop")
    yield made
    for handler in made.handlers:
        handler.close()


def attach(logger: logging.Logger, log: Any = "a", **options: Any) -> firmlog.LogHandler:
    handler = firmlog.LogHandler(log, **options)
    logger.addHandler(handler)
    return handler


def entries(daemon: Daemon) -> list[dict[str, Any]]:
    def refuse(constant: str) -> None:
        raise AssertionError(f"{constant} is not JSON")

    lines = daemon.cli("read", "a").splitlines()
    return [json.loads(line.decode(), parse_constant=refuse) for line in lines]


def messages(daemon: Daemon) -> list[str]:
    return [entry["msg"] for entry in entries(daemon)]


def run(address: str, program: str, **options: Any) -> str:
    """Returns what it printed on stderr, but for grpcio's remarks on fork()."""
    handler = {"class": "firmlog.LogHandler", "log": "a", "address": address} | options
    start = f"""
        import logging.config, os, sys
        root = {{"level": "DEBUG", "handlers": ["h"]}}
        logging.config.dictConfig({{"version": 1, "handlers": {{"h": {handler!r}}}, "root": root}})
        (handler,) = logging.root.handlers
    """
    source = textwrap.dedent(start) + textwrap.dedent(program)
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", source]
    done = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr
    return re.sub(r"(?m)^.*\.cc:\d+\].*\n", "", done.stderr)


class Unprintable:
    def __str__(self) -> str:
        raise ValueError("no")


def test_every_field_is_kept(daemon: Daemon, logger: logging.Logger) -> None:
    handler = attach(logger)
    cycle: list[object] = []
    cycle.append(cycle)
    odd = {"nan": float("nan"), "cycle": cycle, "keys": {(1,): 2}, "bad": Unprintable()}
    logger.info("é\n\udcff", extra={"n": [1], "day": date(2020, 1, 2), "level": 3})
    logger.info("odd", extra=odd | {"n": 1})
    logger.error("failed", exc_info=KeyError("k"), stack_info=True)
    handler.flush()
    plain, strange, failed = entries(daemon)
    del plain["time"], strange["time"]
    assert plain == {
        "level": "INFO",
        "msg": "é\n\udcff",
        "n": [1],
        "day": "2020-01-02",
        "level_": 3,
    }
    assert list(strange.values())[2:] == [
        "nan",
        "[[...]]",
        "{(1,): 2}",
        "<unprintable Unprintable>",
        1,
    ]
    assert failed["exception"] == "KeyError: 'k'"
    assert "test_every_field_is_kept" in failed["stack"]


def test_what_is_too_large_is_cut(daemon: Daemon, logger: logging.Logger) -> None:
    handler = attach(logger)
    logger.info("\0€" * 500_000, extra={"n": 1})
    logger.info("wide", extra={f"f{n}": "x" * 50_000 for n in range(30)})
    handler.setFormatter(logging.Formatter('{"msg": "small"}%(message)s'))
    logger.info(" " * 2_000_000)
    handler.flush()
    long, wide, text = daemon.cli("read", "a").splitlines()
    assert json.loads(long).items() >= {("msg", "\0€" * 16384), ("n", 1)}
    assert json.loads(wide)["truncated"] > 1_500_000
    assert text.endswith(b" [truncated from 2000016 bytes]")


def test_a_clients_close_flushes_its_handlers(
    daemon: Daemon, address: str, logger: logging.Logger
) -> None:
    with firmlog.connect(address) as client:
        attach(logger, client.log("a"))
        logger.info("1")
        client.flush()
        assert messages(daemon) == ["1"]
        logger.info("2")
    assert messages(daemon) == ["1", "2"]


def test_bad_settings_are_refused_at_once(client: firmlog.Client) -> None:
    bad: list[dict[str, Any]] = [
        {"log": "a b"},
        {"log": "a", "address": "host"},
        {"log": "a", "tls": {"ca_file": "/nonexistent"}},
        {"log": client.log("a"), "address": "host:1"},
    ]
    for options in bad:
        with pytest.raises(firmlog.InvalidArgumentError):
            firmlog.LogHandler(**options)


def test_records_wait_for_the_daemon_and_the_log(
    daemon: Daemon, address: str, logger: logging.Logger, capsys: pytest.CaptureFixture[str]
) -> None:
    daemon.cli("delete", "a")
    daemon.kill()
    handler = attach(logger, address=address, flush_timeout=60)
    logger.info("absent")
    daemon.start()
    logger.info("no log")
    daemon.cli("create", "a")
    handler.flush()
    with daemon.paused():
        logger.info("frozen")
        daemon.kill()
    logger.info("killed")
    daemon.start()
    handler.close()
    assert messages(daemon) == ["absent", "no log", "frozen", "killed"]
    assert "dropped" not in capsys.readouterr().err


def test_an_outage_is_reported_once_with_its_cost(
    daemon: Daemon, address: str, logger: logging.Logger, capsys: pytest.CaptureFixture[str]
) -> None:
    handler = attach(logger, address=address, max_buffered_bytes=50_000, flush_timeout=60)
    logger.info("0")
    handler.flush()
    with daemon.paused():
        for number in range(1, 1000):
            logger.info("%d", number)
        eventually(lambda: "records are not being stored" in capsys.readouterr().err)
    handler.flush()
    stored = messages(daemon)
    assert 1 < len(stored) < 200
    assert stored == [str(number) for number in range(len(stored))]
    handler.close()
    (report,) = capsys.readouterr().err.splitlines()
    assert f"dropped {1000 - len(stored)} records: " in report


@pytest.mark.parametrize("state", ["absent", "frozen", "freezes"])
def test_exit_gives_up_on_the_daemon(daemon: Daemon, address: str, state: str) -> None:
    if state == "absent":
        daemon.kill()
    program = f"""
        if {state == "freezes"}:
            logging.info("stored")
            while handler._spool._settled == 0:
                handler.flush()
        if {state != "absent"}:
            os.kill({daemon.pid}, {int(signal.SIGSTOP)})
            while open("/proc/{daemon.pid}/stat").read().split()[2] != "T":
                pass
        for _ in range(50):
            logging.info("lost")
    """
    *notices, report = run(address, program, flush_timeout=0.3).splitlines()
    assert len(notices) <= 1
    assert "dropped 50 records" in report


def test_exit_flushes_whatever_came_before(daemon: Daemon, address: str) -> None:
    program = """
        logging.getLogger("grpc._channel").debug("must not loop")
        logging.info("1")
        logging.config.dictConfig({"version": 1, "disable_existing_loggers": False})
        logging.info("2")
        logging.root.removeHandler(handler)
        logging.basicConfig(handlers=[handler])
        logging.info("3")
    """
    assert run(address, program, flush_timeout=60) == ""
    assert messages(daemon) == ["1", "2", "3"]


@pytest.mark.parametrize("wait", [False, True])
def test_forked_children_log(daemon: Daemon, address: str, wait: bool) -> None:
    program = """
        import multiprocessing

        def work(name):
            for number in range(100):
                logging.info("%s %d", name, number)

        work("connected")
        handler.flush()
        work("unsent")
        if os.fork() == 0:
            work("child")
            sys.exit()
        worker = multiprocessing.get_context("fork").Process(target=work, args=["worker"])
        worker.start()
        work("parent")
        worker.join()
        assert (worker.exitcode, os.wait()[1]) == (0, 0)
    """
    assert run(address, program, wait=wait, flush_timeout=60) == ""
    stored = messages(daemon)
    assert len(stored) == 500
    for name in "connected", "unsent", "child", "worker", "parent":
        assert [m for m in stored if m.startswith(name)] == [f"{name} {n}" for n in range(100)]


@pytest.mark.parametrize("connected", [False, True])
def test_a_child_may_leave_abruptly(daemon: Daemon, address: str, connected: bool) -> None:
    program = f"""
        if {connected}:
            logging.info("parent")
            handler.flush()
        if os.fork() == 0:
            for number in range(1000):
                logging.info("%d", number)
            logging.info("x" * 500_000)
            os._exit(0)
        os.wait()
    """
    assert run(address, program, flush_timeout=60) == ""
    assert messages(daemon) == ["parent"] * connected + [*map(str, range(1000)), "x" * 500_000]


def test_a_childs_helper_minds_no_signal_or_default_timeout(daemon: Daemon) -> None:
    program = """
        import pathlib, signal, socket, uuid

        def helpers():
            for path in pathlib.Path("/proc").glob("*/environ"):
                try:
                    if mark.encode() in path.read_bytes():
                        yield int(path.parent.name)
                except OSError:
                    pass

        if os.fork() == 0:
            mark = os.environ["MARK"] = uuid.uuid4().hex
            socket.setdefaulttimeout(30)
            signal.signal(signal.SIGCHLD, lambda *_: logging.info("reaped"))
            logging.info("first")
            [helper] = helpers()
            os.kill(helper, signal.SIGTERM)
            logging.info("last")
            handler.flush()
            assert list(helpers()) == [helper]
            os._exit(0)
        assert os.wait()[1] == 0
    """
    assert run(daemon.tcp, program, flush_timeout=60) == ""
    assert messages(daemon) == ["first", "reaped", "last"]


@pytest.mark.parametrize("leave", ["os._exit", "sys.exit"])
def test_what_a_child_loses_is_counted(daemon: Daemon, leave: str) -> None:
    program = f"""
        import time
        if os.fork() == 0:
            for _ in range(2000):
                logging.info("lost")
            if os.fork() == 0:  # It must not hold the way by which the count would have gone.
                time.sleep(2)
                os._exit(0)
            {leave}(0)
        os.wait()
    """
    with daemon.paused():
        *notices, report = run(daemon.tcp, program, flush_timeout=0.3).splitlines()
    assert len(notices) <= 1
    assert "dropped 2000 records" in report


def test_a_child_outlives_its_parent_and_a_restart(daemon: Daemon) -> None:
    program = f"""
        import firmlog, time
        logging.root.handlers = [firmlog.LogHandler(firmlog.connect().log("a"), flush_timeout=60)]
        if os.fork():
            sys.exit()
        logging.info("before")
        logging.root.handlers[0].flush()
        while not os.path.exists("{daemon.directory}/killed"):
            time.sleep(0.01)
        logging.info("after")
    """
    with ThreadPoolExecutor() as pool:
        errors = pool.submit(run, daemon.tcp, program)
        eventually(lambda: errors.done() or messages(daemon))
        daemon.kill()
        (daemon.directory / "killed").touch()
        daemon.start()
        assert "dropped" not in errors.result()
    assert messages(daemon) == ["before", "after"]
