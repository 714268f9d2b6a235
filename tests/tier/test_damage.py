"""A missing or altered object is damage, and a bucket that cannot be reached is not."""

import json
import subprocess

import pytest

from firmlog.v1 import firmlog_pb2 as pb
from proxy import Proxy, error
from s3_client import S3Client
from stores import History, Store, until

DAMAGED = 8  # The exit status.


def lost_in(verified: "subprocess.CompletedProcess[bytes]") -> set[int]:
    findings = [json.loads(line) for line in verified.stdout.splitlines()]
    lost = [each for each in findings if each.get("kind") == "lost"]
    return {lsn for each in lost for lsn in range(each["first_lsn"], each["end_lsn"])}


@pytest.mark.parametrize("damage", ["missing", "zeroed", "cut"])
def test_damage_is_found_and_repaired(
    store: Store, bucket: S3Client, prefix: str, damage: str
) -> None:
    history = History(store).append_files(3)
    store.await_cold(3)
    name = bucket.names(prefix)[1]
    data = bucket.get(name)
    place = len(data) * 3 // 4  # In the second of its two chunks.
    if damage == "missing":
        bucket.delete(name)
    else:
        bucket.put(name, data[:place] + (bytes(len(data) - place) if damage == "zeroed" else b""))

    failure = history.failure()
    assert failure.reason == pb.REASON_CORRUPT, failure
    assert 601 <= failure.actual < failure.actual_end <= 1201, failure
    history.check(range(1201, 1801), from_lsn=1201)
    assert store.metric("tier_failing") == 0

    store.change("--scrub-every=1s")
    store.restart()
    until(lambda: store.metric("corruptions_total") > 0)
    store.stop()

    verified = store.tool("verify", "--json")
    assert verified.returncode == DAMAGED, verified
    lost = lost_in(verified)
    assert failure.actual in lost
    assert lost <= set(range(601, 1201))
    assert (len(lost) == 600) == (damage == "missing")

    repaired = store.tool("repair")
    assert repaired.returncode == 0, repaired
    assert store.tool("verify").returncode == 0
    store.start()
    assert history.failure().reason == pb.REASON_CORRUPT
    history.check(range(1, min(lost)), end_lsn=min(lost))
    history.check(range(max(lost) + 1, 1801), from_lsn=max(lost) + 1)


def test_a_bucket_that_refuses_is_no_damage_to_the_scrub_or_the_tools(
    store: Store, proxy: Proxy
) -> None:
    history = History(store).append_files(1)
    store.await_cold(1)
    store.stop()
    with proxy.ruled(error(403, "AccessDenied")):
        for command in ["verify"], ["repair"], ["dump", "history"]:
            refused = store.tool(*command)
            assert refused.returncode not in (0, DAMAGED), refused
            assert b"AccessDenied" in refused.stderr
        proxy.answer_next()
        store.change("--scrub-every=1s")
        store.start()
        until(lambda: sum("range" in request.headers for request in proxy.requests) >= 2)
        assert store.metric("corruptions_total") == 0
        store.stop()
    assert store.tool("verify").returncode == 0
    assert store.tool("dump", "history").stdout == history.lines()
