"""Appends while the daemon is well."""

from typing import Any

from harness import Daemon, Driver
from steps import batch, bodies, content, fails, read, submit

MIB = 1 << 20


def test_results(client: Driver) -> None:
    first = client.append(log="a", records=batch(b"1"))
    second = client.append(log="a", records=batch(b"2", b"", b"4"))
    assert (first.first_lsn, first.last_lsn, second.first_lsn, second.last_lsn) == (1, 1, 2, 4)
    assert not first.duplicate
    assert first.log_id == client.describe_log(log="a").log.id
    assert [(r.lsn, r.time_unix_nanos) for r in read(client, "a")] == [
        (1, first.time_unix_nanos),
        *[(lsn, second.time_unix_nanos) for lsn in (2, 3, 4)],
    ]


def test_a_mistyped_name_creates_nothing(client: Driver) -> None:
    with fails("log_not_found"):
        client.append(log="b", records=batch(b"x"))
    with fails("log_not_found"):
        client.open_writer(writer="w", log="b")
    assert [log.name for log in client.list_logs().logs] == ["a"]


def test_the_largest_batches(client: Driver) -> None:
    large = [bytes([n]) * MIB for n in range(3)]
    # Together they are more than one gRPC message or the ring can take.
    futures = [submit(client, log="a", records=batch(*large)) for _ in range(2)]
    assert [client.wait(future=future).last_lsn for future in futures] == [3, 6]
    assert client.append(log="a", records=[{}] * 32768).last_lsn == 6 + 32768
    assert bodies(client, "a", from_lsn=4, limit=4) == [*large, b""]


def test_a_bad_call_spares_its_neighbours(client: Driver) -> None:
    header = {"name": "h", "value": b"v"}
    bad: list[tuple[str, list[dict[str, Any]]]] = [
        ("invalid_argument", []),
        ("invalid_argument", [{"headers": [{"name": ""}]}]),
        ("invalid_argument", [{"headers": [{"name": "é"}]}]),
        ("too_large", [{"body": b"ok"}, {"key": bytes(MIB + 1)}]),
        ("too_large", [{"key": bytes(MIB - 7), "writer_time_unix_nanos": 0}]),
        ("too_large", [{"headers": [header] * 65}]),
        ("too_large", [{"headers": [{"name": "n" * 256}]}]),
        ("too_large", [{"headers": [{"name": "n", "value": bytes(65536)}]}]),
        ("too_large", [{"body": bytes(MIB - 9), "headers": [header]}]),
        ("too_large", batch(*[bytes(MIB)] * 3, b"x")),
        ("too_large", [{}] * 32769),
    ]
    futures = [
        (submit(client, log="a", records=records), submit(client, log="a", records=batch(b"ok")))
        for _, records in bad
    ]
    for lsn, ((reason, _), (refused, good)) in enumerate(zip(bad, futures, strict=True), 1):
        with fails(reason):
            client.wait(future=refused)
        assert client.wait(future=good).last_lsn == lsn
    assert bodies(client, "a") == [b"ok"] * len(bad)


def test_waiting_calls_merge_and_keep_their_own_lsns(client: Driver, daemon: Daemon) -> None:
    client.append(log="a", records=batch(b"first"))
    calls = [
        [{"body": b"%d" % n, "key": b"k%d" % part} for part in range(1 + n % 3)] for n in range(300)
    ]
    with daemon.paused():
        for _ in range(2048):  # They fill the window.
            submit(client, log="a", records=batch(b"no"), expected_next_lsn=1)
        futures = [submit(client, log="a", records=records) for records in calls]
    results = [client.wait(future=future) for future in futures]
    stored = read(client, "a")
    assert len(stored) == 1 + sum(map(len, calls))
    for records, result in zip(calls, results, strict=True):
        own = stored[result.first_lsn - 1 : result.last_lsn]
        assert list(map(content, own)) == list(map(content, records))
    assert client.get_info().appended_batches < len(calls)


def test_a_conflict_affects_one_independent_call(client: Driver, daemon: Daemon) -> None:
    client.create_log(log="b")
    client.open_writer(writer="w", log="b")
    client.append(log="a", records=batch(b"1"), expected_next_lsn=1)
    with daemon.paused():
        before = submit(client, log="a", records=batch(b"2"))
        wrong = submit(client, log="a", records=batch(b"no"), expected_next_lsn=9)
        other = submit(client, writer="w", records=batch(b"w"))
        after = submit(client, log="a", records=batch(b"3"))
    with fails("conflict", actual=3):
        client.wait(future=wrong)
    assert [client.wait(future=f).last_lsn for f in (before, other, after)] == [2, 1, 3]
    with fails("conflict", actual=4):
        client.append(log="a", records=batch(b"no"), expected_next_lsn=1)
    client.append(log="a", records=batch(b"4"))
    assert bodies(client, "a") == [b"1", b"2", b"3", b"4"]
    assert bodies(client, "b") == [b"w"]


def test_nothing_commits_after_a_writers_failure(client: Driver, daemon: Daemon) -> None:
    client.open_writer(writer="w", log="a")
    client.append(writer="w", records=batch(b"1"))
    with daemon.paused():
        before = submit(client, writer="w", records=batch(b"2"))
        wrong = submit(client, writer="w", records=batch(b"no"), expected_next_lsn=9)
        after = submit(client, writer="w", records=batch(b"no"))
    assert client.wait(future=before).last_lsn == 2
    with fails("conflict", actual=3):
        client.wait(future=wrong)
    with fails("aborted"):
        client.wait(future=after)
    with fails("aborted"):
        client.append(writer="w", records=batch(b"no"))

    # A record that the client itself refuses stops a writer too.
    client.open_writer(writer="v", log="a")
    client.append(writer="v", records=batch(b"3"))
    with fails("too_large"):
        client.append(writer="v", records=batch(b"no", key=bytes(MIB)))
    with fails("aborted"):
        client.append(writer="v", records=batch(b"no"))
    assert bodies(client, "a") == [b"1", b"2", b"3"]


def test_keys(client: Driver) -> None:
    client.create_log(log="k", settings={"index_keys": True})
    missing = client.get_latest(log="k", key=b"x")
    assert (missing.lsn, missing.record) == (0, None)
    client.append(log="k", records=batch(b"1", key=b"x"), expected_key_lsn=0)
    client.append(log="k", records=batch(b"2", key=b"y"))
    with fails("conflict", actual=1):
        client.append(log="k", records=batch(b"no", key=b"x"), expected_key_lsn=0)
    client.append(log="k", records=batch(b"3", key=b"x"), expected_key_lsn=1)
    latest = client.get_latest(log="k", key=b"x")
    assert (latest.lsn, latest.record.lsn, latest.record.body) == (3, 3, b"3")
    assert bodies(client, "k", key=b"x") == [b"1", b"3"]
    client.trim(log="k", before_lsn=3)
    trimmed = client.get_latest(log="k", key=b"y")
    assert (trimmed.lsn, trimmed.record) == (2, None)


def test_fencing(client: Driver) -> None:
    old = client.fence(log="a", expected_token=0).fence_token
    client.open_writer(writer="old", log="a", fence_token=old)
    client.append(writer="old", records=batch(b"1"))
    fence = client.fence(log="a")
    token = fence.fence_token
    assert (token > old, fence.next_lsn) == (True, 2)
    assert client.describe_log(log="a").log.fence_token == token
    with fails("fenced", actual=token):
        client.fence(log="a", expected_token=0)
    with fails("fenced", actual=token):
        client.append(writer="old", records=batch(b"no"))
    with fails("fenced", actual=token):
        client.append(log="a", records=batch(b"no"))
    with fails("fenced", actual=token):
        client.trim(log="a", before_lsn=2)
    assert client.append(log="a", records=batch(b"2"), fence_token=token).last_lsn == 2
    assert client.trim(log="a", before_lsn=2, fence_token=token).first_lsn == 2
    client.delete_log(log="a", fence_token=token)


def test_settings_that_drop_records_need_the_fence_token(client: Driver) -> None:
    client.update_log(log="a", max_bytes=1 << 30, when_full="refuse")
    token = client.fence(log="a").fence_token
    changes: list[dict[str, object]] = [
        {"max_age_seconds": 7200},
        {"max_age_seconds": 3600},
        {"max_bytes": 1 << 20},
        {"when_full": "drop_oldest"},
        {"trim_consumed": True},
    ]
    for change in changes:
        with fails("fenced", actual=token):
            client.update_log(log="a", **change)
        settings = client.update_log(log="a", fence_token=token, **change).log.settings
        assert change.items() <= settings.items()
    with fails("fenced", actual=token):
        client.update_log(log="a", max_bytes=0, fence_token=token + 1)
    client.update_log(log="a", max_age_seconds=7200, max_bytes=0, trim_consumed=False)


def test_a_named_producer_resumes_and_repeats(client: Driver, address: str) -> None:
    client.open_writer(writer="w", log="a", producer="p")
    first = client.append(writer="w", records=batch(b"1", b"2"))
    client.connect(address=address)
    position = client.get_producer(log="a", producer="p")
    assert (position.next_sequence, position.last_lsn) == (3, 2)
    client.open_writer(writer="next", log="a", producer="p")
    assert client.append(writer="next", records=batch(b"3")).last_lsn == 3

    client.open_writer(writer="again", log="a", producer="p", sequence=1)
    calls = batch(b"1", b"2"), batch(b"3"), batch(b"4")
    futures = [submit(client, writer="again", records=records) for records in calls]
    results = [client.wait(future=future) for future in futures]
    assert [(r.last_lsn, r.duplicate) for r in results] == [(2, True), (3, True), (4, False)]
    assert results[0].time_unix_nanos == first.time_unix_nanos

    for reason, sequence in ("sequence_reused", 3), ("sequence_gap", 9):
        client.open_writer(writer=reason, log="a", producer="p", sequence=sequence)
        with fails(reason, actual=5):
            client.append(writer=reason, records=batch(b"no"))
    client.delete_producer(log="a", producer="p")
    assert client.get_producer(log="a", producer="p").next_sequence == 1
    assert bodies(client, "a") == [b"1", b"2", b"3", b"4"]


def test_a_replaced_log(client: Driver) -> None:
    old = client.append(log="a", records=batch(b"old")).log_id
    client.open_writer(writer="w", log="a")
    client.delete_log(log="a")
    new = client.create_log(log="a").log.id
    with fails("log_replaced", actual=new):
        client.append(log="a", records=batch(b"no"))
    with fails("log_replaced", actual=new):
        client.append(writer="w", records=batch(b"no"))
    assert client.append(log="a", records=batch(b"new")).log_id == new
    with fails("log_replaced", actual=new):
        client.append(log="a", log_id=old, records=batch(b"no"))
    assert bodies(client, "a") == [b"new"]


def test_a_quota(client: Driver) -> None:
    client.create_log(log="q", settings={"max_bytes": 100_000, "when_full": "refuse"})
    with fails("quota_exceeded"):
        client.append(log="q", records=batch(bytes(200_000)))
    assert client.append(log="q", records=batch(b"fits")).last_lsn == 1


def test_the_benchmark_counts_what_was_stored(client: Driver) -> None:
    alone = client.bench(log="a", size=8, batch=1, window=1, duration_ms=10)
    piped = client.bench(log="a", size=8, batch=3, window=4, duration_ms=10)
    assert 0 < alone.p50_nanos <= alone.p99_nanos <= alone.nanos
    assert client.describe_log(log="a").log.next_lsn == 1 + alone.records + piped.records
    client.create_log(log="a-0")
    client.create_log(log="a-1")
    commits = client.bench(log="a", size=8, batch=1, window=1, parts=2, duration_ms=10)
    assert 2 * (client.describe_log(log="a-1").log.next_lsn - 1) == commits.records > 0
    assert bodies(client, "a", last=1) == bodies(client, "a", limit=1) != [b""]
