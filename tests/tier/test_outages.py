"""The bucket is down, refuses or stalls, and all that does not need it goes on."""

import contextlib
import os
from pathlib import Path

import grpc
import pytest

from firmlog.v1 import firmlog_pb2 as pb
from harness import background
from proxy import HANG_UP, Answer, Proxy, error
from seaweed import OWNER, READER, WRITER, Keys
from stores import History, Store, printed, until
from victim import KIB, Rpc, bind, error_of
from volumes import small_volume

OUTAGES = {
    "down": HANG_UP,
    "gone": error(404, "NoSuchBucket"),
}


@pytest.mark.parametrize("outage", OUTAGES)
def test_an_outage_is_no_damage_and_passes(store: Store, proxy: Proxy, outage: str) -> None:
    history = History(store).append_files(1)
    store.await_cold(1)
    assert store.metric("tier_failing") == 0
    with proxy.ruled(OUTAGES[outage]):
        history.append_files(1)
        failure = history.failure()
        assert failure.reason == pb.REASON_UNAVAILABLE, failure
        assert proxy.endpoint in failure.message
        store.await_failing()
        until(lambda: store.metric("tier_pending_bytes") > 0)
        store.restart()
        history.append_files(1, 5)
        history.check(range(601, history.end), from_lsn=601)
        history.check(range(601, history.end), since_unix_nanos=history.times[601])
        assert store.metric("corruptions_total") == 0
    history.check()
    store.await_cold(3)
    store.await_failing(False)
    history.check()


def test_a_crowd_of_cold_readers_delays_nobody(store: Store, proxy: Proxy) -> None:
    """If they held the daemon's threads, they would do so for minutes."""
    cold = History(store, "cold").append_files(3, 3000)
    store.await_cold(3)
    with proxy.stalled() as held, contextlib.ExitStack() as crowd:
        channel = Rpc(store).channel
        read, latest = bind(channel.unary_stream, "Read"), bind(channel.unary_unary, "GetLatest")
        for lsn in range(1, cold.end, 45):
            calls = [
                read(pb.ReadRequest(log="cold", from_lsn=lsn)),
                read(pb.ReadRequest(log="cold", since_unix_nanos=cold.times[3001] + lsn)),
                latest.future(pb.GetLatestRequest(log="cold", key=cold.key(lsn))),
            ]
            for call in calls:
                crowd.callback(call.cancel)
        for offset in range(0, cold.end, 500):
            crowd.enter_context(background(*store.kcat("cold", str(offset))))
        cold.call("CreateQueue", queue="all")
        crowd.enter_context(background(*store.cli_command("grpc", "work", "cold", "all", "true")))
        until(lambda: len(held) >= 4)

        cold.append(5)
        cold.check(range(9001, 9006), from_lsn=9001)
        hot = History(store, "hot")
        hot.append(5)
        hot.check()
        assert hot.call("GetLatest", key=hot.key(5)).lsn == 5
        assert printed(store.kcat("hot")) == hot.lines()
        hot.call("CreateQueue", queue="all")
        worked = store.cli("work", "hot", "all", "--until-empty", "--", "cat")
        assert worked == hot.lines().replace(b"\n", b"")
        # The janitor gets to the cold log first.
        cold.call("DeleteQueue", queue="all")
        cold.call("UpdateLog", max_bytes=4000 * KIB)
        cold.append(5)
        hot.call("UpdateLog", max_age_seconds=1)
        until(lambda: hot.describe()["first_lsn"] == hot.end)
        store.stop()


def test_new_credentials_need_no_restart(proxy: Proxy, prefix: str, tmp_path: Path) -> None:
    file = tmp_path / "credentials"

    def use(keys: Keys) -> None:
        (tmp_path / "next").write_text(keys.lines())
        os.replace(tmp_path / "next", file)

    with Store(prefix, proxy.endpoint, start=False) as store:
        unset = [f"--unset={name}" for name in OWNER.variables()]
        store.wrapper = ["env", *unset, f"AWS_SHARED_CREDENTIALS_FILE={file}"]
        store.start()
        history = History(store).append_files(1)
        store.await_failing()
        until(lambda: "there are no AWS credentials" in store.output())
        use(WRITER)
        store.await_cold(1)
        store.await_failing(False)

        use(Keys(WRITER.key_id, "a-revoked-secret"))
        failure = history.failure()
        assert failure.reason == pb.REASON_UNAVAILABLE, failure
        assert "SignatureDoesNotMatch" in failure.message
        use(READER)
        history.check()
        assert "secret" not in store.output() + failure.message


def test_a_small_disk_fills_only_while_the_bucket_is_down(proxy: Proxy, prefix: str) -> None:
    def is_taken() -> bool:
        try:
            history.append(16)
        except grpc.RpcError as failure:
            if error_of(failure).reason != pb.REASON_DISK_FULL:
                raise
            return False
        return True

    with (
        small_volume("size=64m") as volume,
        Store(prefix, proxy.endpoint, "--tier-keep-local=24h", start=False) as store,
    ):
        store.move_to(volume / "data")
        store.start()
        history = History(store, size=64 * KIB)
        with proxy.ruled(Answer(503)):
            assert not all(is_taken() for _ in range(64))
            assert history.end > 16 * 16
            store.await_failing()
            history.check()
        while history.end < 16 * 70:
            until(is_taken)
            proxy.requests.clear()
        history.check()
