"""Retention deletes objects, and kills neither lose any nor leave any behind."""

import pytest

from proxy import Proxy
from s3_client import S3Client
from stores import History, Store, objects_among, until


def test_objects_go_with_their_records(store: Store, bucket: S3Client, prefix: str) -> None:
    history = History(store).append_files(4)
    doomed = History(store, "doomed").append_files(1)
    store.await_cold(5)
    names = bucket.names(prefix)
    assert len(names) == 5
    stranger = f"{store.home()}notes.txt"
    bucket.put(stranger, b"not the store's")

    def await_only(kept: list[str]) -> None:
        until(lambda: bucket.names(prefix) == [*kept, stranger])

    doomed.call("DeleteLog")
    history.trim(900)
    await_only(names[1:4])
    history.check()

    limit = history.describe()["stored_bytes"] // 3
    history.call("UpdateLog", max_bytes=limit)
    await_only(names[3:4])
    sizes = history.describe()
    assert limit / 2 < sizes["stored_bytes"] <= limit
    history.first = sizes["first_lsn"]
    history.check()

    history.call("UpdateLog", max_age_seconds=1)
    await_only([])
    until(lambda: not store.files(".tier"))
    until(lambda: store.metric("tier_deleted_objects_total") == 5)


def test_an_object_outlives_its_records_by_the_delay(
    bucket: S3Client, proxy: Proxy, prefix: str
) -> None:
    def listings() -> int:
        return sum("list-type" in request.path for request in proxy.requests)

    with Store(prefix, proxy.endpoint, "--tier-delete-after=1h") as store:
        history = History(store).append_files(2)
        store.await_cold(2)
        names = bucket.names(prefix)
        for count, before in enumerate([601, 1201], 1):
            history.trim(before)
            until(lambda: len(bucket.names(prefix)) == 2 + count)  # noqa: B023
            store.kill()
            seen = listings()
            # Or it would give the claim's last holder a minute to object.
            bucket.delete(store.home() + "claim")
            store.start()
            until(lambda: listings() > seen)  # noqa: B023
        assert objects_among(bucket.names(prefix)) == names


@pytest.mark.parametrize("done", [False, True], ids=["before", "after"])
def test_kills_at_each_request_lose_and_leave_nothing(
    store: Store, bucket: S3Client, proxy: Proxy, prefix: str, done: bool
) -> None:
    """The bucket has or has not `done` what was asked when the daemon is killed."""

    def kill_at(method: str) -> None:
        with proxy.stalled(lambda request: request.method == method, done=done) as held:
            store.start()
            until(lambda: held)
            store.kill()

    with proxy.stalled():
        history = History(store).append_files(3)
        store.stop()
    for method in "PUT", "GET", "PUT":
        kill_at(method)
    store.start()
    store.await_cold(3)
    history.check()
    names = bucket.names(prefix)
    assert len(names) == 3

    with proxy.stalled(lambda request: request.method != "GET"):
        history.trim(1201)
        store.kill()
    for method in "PUT", "DELETE", "DELETE":
        kill_at(method)
    store.start()
    until(lambda: bucket.names(prefix) == names[2:])
    history.check()

    # This upload is never recorded, and its file is trimmed.
    with proxy.stalled(lambda request: request.method == "PUT", done=True) as held:
        history.append_files(1)
        until(lambda: held)
        history.trim()
        store.kill()
    assert len(bucket.names(prefix)) >= 2
    store.start()
    until(lambda: not bucket.names(prefix))
    store.stop()
    assert store.tool("verify").returncode == 0
