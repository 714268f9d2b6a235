"""The blocking client's own idioms."""

import array
import itertools
import logging
import pickle
import threading
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta, timezone
from typing import Any

import pytest

import firmlog
from firmlog import _types
from firmlog.v1 import firmlog_pb2 as pb
from harness import Daemon, eventually


def bodies(log: firmlog.Log) -> list[bytes]:
    return [record.body for record in log.read(2)]


def test_what_counts_as_data(log: firmlog.Log, daemon: Daemon) -> None:
    mutable = bytearray(b"before")
    with daemon.paused():
        log.submit(mutable, key="ключ", headers={"h": "é"})
        mutable[:] = b"after"
    items: list[firmlog.Data] = ["é", memoryview(array.array("H", [257, 257]))]
    log.append_batch(iter(items))
    log.append_batch(list(log.read(2, limit=1)))
    assert bodies(log) == [b"before", "é".encode(), b"\1\1\1\1", b"before"]
    copy = next(log.read(last=1))
    assert (copy.key, copy.headers) == ("ключ".encode(), (("h", "é".encode()),))


def test_bad_input_names_its_cause(client: firmlog.Client, log: firmlog.Log) -> None:
    loose: Any = log
    commit: Any = client.commit
    large = [firmlog.Append(name, [bytes(1 << 20)] * 2) for name in "ab"]
    cases: list[tuple[type[Exception], str, Callable[[], object]]] = [
        (TypeError, "a body must be bytes or str, not int", lambda: loose.append(5)),
        (TypeError, "this is one record", lambda: loose.append_batch("text")),
        (TypeError, "a header value", lambda: loose.append(b"", headers={"n": 1})),
        (TypeError, "fence_token must be int", lambda: loose.append(b"", fence_token=1.5)),
        (ValueError, "not valid text", lambda: log.append("\ud800")),
        (ValueError, "expected_next_lsn", lambda: log.submit(b"", expected_next_lsn=-1)),
        (ValueError, "not nan", lambda: log.append(b"", timeout=float("nan"))),
        (ValueError, "before_lsn", lambda: log.trim(1 << 64)),
        (ValueError, "when_full", lambda: loose.update(when_full="drop")),
        (ValueError, "no time zone", lambda: log.read(since=datetime(2026, 1, 1))),
        (ValueError, "only one of", lambda: log.read(1, last=1)),
        (ValueError, "at least 1", lambda: log.read(limit=0)),
        (ValueError, "needs a producer", lambda: log.writer(sequence=1)),
        (TypeError, "must be a firmlog.Append", lambda: commit([("a", [b""])])),
        (TypeError, "this is one record", lambda: commit([firmlog.Append("a", "text")])),
        (ValueError, "next_lsn", lambda: commit(cursors=[firmlog.CursorMove("a", "c", -1)])),
        (firmlog.TooLargeError, "3932160", lambda: commit(large)),
        (firmlog.TooLargeError, "32768", lambda: log.append_batch(itertools.repeat(b""))),
    ]
    for kind, cause, call in cases:
        with pytest.raises(kind, match=cause):
            call()
    assert log.append(b"still works", timeout=float("inf")).lsn == 2


def test_values_are_not_tuples(log: firmlog.Log) -> None:
    """A caller that unpacked one would break when it gained a field."""
    for value in firmlog.NewRecord(b"x"), log.append(b"x"), next(log.read()):
        assert not isinstance(value, Iterable)
        assert pickle.loads(pickle.dumps(value)) == value


def test_an_unknown_when_full_passes_through(client: firmlog.Client) -> None:
    newer = pb.Log(settings=pb.LogSettings.FromString(b"\x20\x09"))  # when_full: 9
    settings = _types.log_info(newer).settings
    assert settings.when_full == 9
    with pytest.raises(firmlog.InvalidArgumentError, match="unknown value 9"):
        client.log("copy").create(settings)
    assert _types.log_info(pb.Log()).settings.when_full == "drop_oldest"


def test_a_writers_time_as_a_datetime(log: firmlog.Log) -> None:
    time = datetime(1969, 7, 20, 21, 17, 40, 1, timezone(timedelta(hours=1)))
    log.append("a", writer_time=time)
    log.submit("b", writer_time=0).result()
    log.append_batch([firmlog.NewRecord("c", writer_time=time), *log.read(from_lsn=2)])
    epoch = datetime.fromtimestamp(0, timezone.utc)
    assert [record.writer_time for record in log.read()] == [None, time, epoch, time, time, epoch]
    for bad in datetime(2026, 1, 1), datetime.max.replace(tzinfo=timezone.utc), 2**63:
        with pytest.raises(firmlog.InvalidArgumentError):
            log.append("no", writer_time=bad)
    seconds: Any = 1.5
    with pytest.raises(TypeError, match="datetime or int"):
        log.append("no", writer_time=seconds)


def test_times_as_datetimes(log: firmlog.Log) -> None:
    time = next(log.read()).time
    assert abs(time - datetime.now(timezone.utc)) < timedelta(minutes=10)
    elsewhere = time.astimezone(timezone(timedelta(hours=9)))
    assert (
        len(list(log.read(since=elsewhere, until=datetime.max.replace(tzinfo=timezone.utc)))) == 1
    )
    assert not list(log.read(since=elsewhere + timedelta(microseconds=1)))


def test_errors_cross_processes(log: firmlog.Log) -> None:
    with pytest.raises(firmlog.ConflictError) as raised:
        log.append(b"", expected_next_lsn=1)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), vars(copy)) == (firmlog.ConflictError, vars(raised.value))


def test_a_future_can_be_polled(client: firmlog.Client, log: firmlog.Log, daemon: Daemon) -> None:
    seen: list[object] = []

    def wait_for_itself(_: firmlog.AppendFuture) -> None:
        try:
            client.flush()
        except RuntimeError as error:
            seen.append(type(error))

    with daemon.paused():
        future = log.submit(b"x")
        future.add_done_callback(wait_for_itself)
        future.add_done_callback(lambda done: seen.append(done.result().lsn))
        with pytest.raises(TimeoutError):
            future.result(0.01)
        assert not future.done()
    client.flush()
    assert seen == [RuntimeError, 2]


def test_a_callback_cannot_hang_the_client(
    client: firmlog.Client, log: firmlog.Log, daemon: Daemon
) -> None:
    refusals: list[RuntimeError] = []

    def append_and_exit(_: firmlog.AppendFuture) -> None:
        try:
            log.append(b"no", expected_next_lsn=1)
        except RuntimeError as error:
            refusals.append(error)
        raise SystemExit

    with daemon.paused():
        futures = [log.submit(b"x") for _ in range(3)]
        for future in futures:
            future.add_done_callback(append_and_exit)
    client.flush()
    assert len(refusals) == 3
    assert log.append(b"last").lsn == 5


def test_a_callback_may_log_while_another_thread_waits_in_the_handler(
    client: firmlog.Client, log: firmlog.Log, daemon: Daemon, capsys: pytest.CaptureFixture[str]
) -> None:
    logger = logging.Logger("shop")
    logger.addHandler(firmlog.LogHandler(log, wait=True))
    logger.handlers[0].setFormatter(logging.Formatter())
    waiter = threading.Thread(target=logger.error, args=["waits"], daemon=True)
    with daemon.paused():
        log.submit(b"x").add_done_callback(lambda _: logger.error("cannot wait"))
        waiter.start()
        eventually(
            lambda: sum(len(b.records) for b in list(client._pipeline._queue.in_flight)) == 2
        )
    eventually(lambda: not waiter.is_alive())
    assert bodies(log) == [b"x", b"waits"]
    assert "a callback of an append cannot wait" in capsys.readouterr().err


def test_a_cancelled_read_never_looks_complete(log: firmlog.Log) -> None:
    log.append(b"second")
    with log.read(limit=2) as reader:
        next(reader)
    with pytest.raises(firmlog.CancelledError):
        next(reader)
    with log.read(limit=2) as reader:
        assert len(list(reader)) == 2
    assert not list(reader)


def test_no_failure_goes_unreported(client: firmlog.Client, log: firmlog.Log) -> None:
    with pytest.raises(firmlog.ConflictError):
        log.submit(b"", expected_next_lsn=9).result()
    client.flush()  # That one has been seen.
    for finish in client.flush, client.close:
        log.submit(b"", expected_next_lsn=9)
        with pytest.raises(firmlog.ConflictError):
            finish()
        finish()


def test_a_writers_progress(log: firmlog.Log, daemon: Daemon) -> None:
    writer = log.writer()
    writer.append_batch([b"1", b"2"])
    with daemon.paused():
        writer.submit_batch([b"3", b"4", b"5"], timeout=0.2)
        assert writer.progress.pending == 3
        with pytest.raises(firmlog.DeadlineExceededError), writer:
            pass
    with pytest.raises(firmlog.AbortedError):
        writer.submit(b"6")
    with pytest.raises(firmlog.DeadlineExceededError, match="may have taken effect"):
        writer.flush()
    progress = writer.progress
    assert (progress.durable, progress.unknown, progress.not_written) == (2, 3, 1)
    assert (progress.pending, progress.last_lsn) == (0, 3)


def test_more_failures_than_are_kept_still_show(client: firmlog.Client, log: firmlog.Log) -> None:
    futures = [log.submit(b"", expected_next_lsn=9) for _ in range(4100)]
    eventually(futures[-1].done)
    for future in futures[:-1]:
        with pytest.raises(firmlog.ConflictError):
            future.result()
    with pytest.raises(firmlog.ConflictError):
        client.flush()


@pytest.mark.parametrize("producer", [None, "~p", "p"])
@pytest.mark.parametrize("while_connecting", [False, True])
def test_only_a_named_writer_resends_once_the_daemon_may_have_forgotten(
    log: firmlog.Log, daemon: Daemon, producer: str | None, while_connecting: bool
) -> None:
    """Its host has slept, which only the wall clock shows."""
    queue = log._pipeline._queue
    writer = log.writer(producer)
    with daemon.paused():
        future = writer.submit(b"x")
        eventually(lambda: queue.in_flight)
        batch = queue.in_flight[0]
        batch.first_sent -= 0 if while_connecting else 300
        daemon.kill()
    eventually(lambda: batch.in_doubt and not queue.in_flight)
    batch.first_sent -= 300
    daemon.start()
    if producer == "p":
        assert future.result().lsn == 2
    else:
        with pytest.raises(firmlog.DeadlineExceededError, match="may have taken effect"):
            future.result()
        assert bodies(log) == []


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_crash_of_the_session_thread_ends_every_wait(
    client: firmlog.Client, log: firmlog.Log, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(client._pipeline._queue, "send", None)
    with pytest.raises(firmlog.FirmlogError, match="crashed"):
        log.submit(b"x").result()
    with pytest.raises(firmlog.FirmlogError, match="crashed"):
        log.append(b"x")
    client.close()
    client._pipeline._thread.join()


def test_without_exactly_once_nothing_is_sent_twice(address: str, daemon: Daemon) -> None:
    with firmlog.connect(address, exactly_once=False) as client:
        log = client.log("a")
        log.append(b"first")
        with daemon.paused():
            future = log.submit(b"lost")
            eventually(lambda: client._pipeline._queue.in_flight)
            daemon.kill()
        with pytest.raises(firmlog.UnavailableError) as raised:
            future.result()
        assert raised.value.outcome is firmlog.Outcome.UNKNOWN
        daemon.start()
        log.append(b"next")
        assert bodies(log) == [b"next"]


def test_close_ends_every_wait(client: firmlog.Client, log: firmlog.Log, daemon: Daemon) -> None:
    failures: dict[str, firmlog.FirmlogError] = {}
    reader = log.read(follow=True)
    next(reader)

    calls: dict[str, Callable[[], object]] = {
        "append": lambda: log.append(b"x"),
        "read": reader.__next__,
        "ask": log.describe,
    }

    def attempt(name: str) -> None:
        try:
            calls[name]()
        except firmlog.FirmlogError as error:
            failures[name] = error

    with daemon.paused():
        threads = [threading.Thread(target=attempt, args=[n]) for n in calls]
        for thread in threads:
            thread.start()
        eventually(lambda: client._pipeline._borrower or client._pipeline._queue.in_flight)
        client.close(timeout=0)
        for thread in threads:
            thread.join()
    assert [type(error) for error in failures.values()] == [firmlog.CancelledError] * 3
    assert failures["append"].outcome is firmlog.Outcome.UNKNOWN


def test_a_dropped_client_flushes_and_leaves_no_thread(address: str, daemon: Daemon) -> None:
    before = set(threading.enumerate())
    firmlog.connect(address).log("a").submit(b"kept")
    eventually(lambda: set(threading.enumerate()) <= before)
    assert daemon.cli("read", "a") == b"kept\n"


def test_listing_goes_past_one_page(daemon: Daemon) -> None:
    names = [f"log{number:04}" for number in range(1001)]
    with firmlog.connect(daemon.tcp) as client:
        for name in names:
            client.log(name).create()
        assert [info.name for info in client.list_logs("log")] == names


@pytest.mark.parametrize("wait", [False, True])
def test_the_logging_handler(
    log: firmlog.Log, wait: bool, capsys: pytest.CaptureFixture[str]
) -> None:
    logger = logging.Logger("shop.cart")
    handler = firmlog.LogHandler(log, logging.INFO, wait=wait)
    handler.setFormatter(logging.Formatter("<%(message)s>"))
    logger.addHandler(handler)
    logger.debug("too quiet")
    logger.warning("%s\n\udcff", "two lines")
    if not wait:
        handler.flush()
    (record,) = log.read(2)
    assert record.body == b"<two lines\n\\udcff>"
    assert dict(record.headers) == {"level": b"WARNING", "logger": b"shop.cart"}

    log.fence()
    logger.error("refused")
    handler.close()
    eventually(lambda: "FencedError" in capsys.readouterr().err)


def test_what_counts_as_a_filter(log: firmlog.Log) -> None:
    log.append("second")
    second = firmlog.Filter.regex("^second$")
    assert [record.body for record in log.read(filters=iter([~~second]))] == [b"second"]
    wrong: Any
    for wrong in "second", ["second"], second:
        with pytest.raises(TypeError):
            log.read(filters=wrong)
    with pytest.raises(firmlog.InvalidArgumentError, match="not valid text"):
        firmlog.Filter.regex("\ud83d")
    with pytest.raises(firmlog.InvalidArgumentError, match="end_lsn"):
        log.read(end_lsn=0)
