"""Sealed files move to the bucket, and readers notice nothing."""

import dataclasses
import re

import pytest

from proxy import Answer, Proxy, Request
from s3_client import S3Client
from stores import KEYS, History, Store, printed, until


@pytest.mark.parametrize("compress", ["on", "off"])
def test_every_kind_of_read_is_served_from_the_bucket(
    bucket: S3Client, proxy: Proxy, prefix: str, compress: str
) -> None:
    with Store(prefix, proxy.endpoint, f"--compress={compress}") as store:
        history = History(store).append_files(3)
        stored_bytes = history.describe()["stored_bytes"]
        store.await_cold(3)

        names = bucket.names(prefix)
        assert len(names) == 3
        assert all(re.fullmatch(rf"{prefix}/\w+/\w+/\w+-\w+-\w+", name) for name in names)
        tiered_bytes = sum(len(bucket.get(name)) for name in names)
        sizes = history.describe()
        assert (sizes["stored_bytes"], sizes["tiered_bytes"]) == (stored_bytes, tiered_bytes)
        assert sizes["disk_bytes"] < stored_bytes / 100
        assert store.metric("tier_uploaded_bytes_total") == tiered_bytes
        for size in "disk_bytes", "tiered_bytes":
            metric = f'log_{size}{{log="history"}}'
            until(lambda: store.metric(metric) == sizes[size])  # noqa: B023
        until(lambda: store.metric("tier_pending_bytes") == 0)

        store.restart()
        history.check(range(900, 903), from_lsn=900, limit=3)
        assert 0 < store.metric("tier_fetched_bytes_total") < tiered_bytes / 2
        second, third = history.times[601], history.times[1201]
        history.check(range(601, 1201), since_unix_nanos=second, until_unix_nanos=third)
        history.check(range(3, 1801, KEYS), key=history.key(3))
        history.check(range(1796, 1801), last=5)
        assert history.call("GetLatest", key=history.key(1800)).record.body == history.body(1800)

        found = store.cli("read", "history", "--grep=^history (7|1700) ", "--reverse")
        assert found.splitlines() == [history.body(1700), history.body(7)]

        store.restart()
        assert printed(store.kcat("history")) == history.lines()
        assert printed(store.kcat("history", f"s@{second // 1_000_000}")) == history.lines(601)

        store.restart()
        history.append(2)
        history.call("CreateQueue", queue="last", from_lsn=1795)
        worked = store.cli("work", "history", "last", "--until-empty", "--", "cat")
        assert worked == history.lines(1795).replace(b"\n", b"")
        history.check()


def test_a_local_copy_serves_reads_and_goes_only_if_its_object_is_sound(
    bucket: S3Client, proxy: Proxy, prefix: str
) -> None:
    with Store(prefix, proxy.endpoint, "--tier-keep-local=1h") as store:
        history = History(store).append_files(2)
        until(lambda: len(store.files(".tier")) == 2)
        fetched = store.metric("tier_fetched_bytes_total")
        history.check()
        assert store.metric("tier_fetched_bytes_total") == fetched
        store.stop()
        assert len(store.files(".zst")) == 2

        objects = {name: bucket.get(name) for name in bucket.names(prefix)}
        missing, altered = objects
        bucket.delete(missing)
        bucket.put(altered, objects[altered][::-1])
        store.change("--tier-keep-local=0s")
        store.start()
        store.await_cold(2)
        assert {name: bucket.get(name) for name in bucket.names(prefix)} == objects
        history.check()


def test_an_upload_counts_only_once_it_reads_back(store: Store, proxy: Proxy) -> None:
    def forget_writes(request: Request) -> Answer:
        return Answer(200, headers={"etag": "1"}) if request.method == "PUT" else request.forward()

    def spoil_reads(request: Request) -> Answer:
        answer = request.forward()
        if "range" not in request.headers or answer.status != 206:
            return answer
        return dataclasses.replace(answer, body=bytes(len(answer.body)))

    def uploads() -> int:
        return sum(request.method == "PUT" for request in proxy.requests)

    with proxy.ruled(forget_writes):
        history = History(store).append_files(1)
        store.await_failing()
        proxy.rule, before = spoil_reads, uploads()
        until(lambda: uploads() >= before + 2)
        assert not store.files(".tier")
        history.check()
    store.await_cold(1)
    store.await_failing(False)
    history.check()
