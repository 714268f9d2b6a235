"""What takes minutes. Only the stage tier-long names this file."""

import os
import random
import time

from group import refusal_of
from s3_client import S3Client
from seaweed import Seaweed
from stores import History, Store, await_in_sync, unstarted_group, until
from victim import KIB, MIB, Rpc
from volumes import small_volume

GIB = 1 << 30


def test_a_member_with_1_gib_joins_a_group_that_holds_10(
    bucket: S3Client, seaweed: Seaweed, prefix: str
) -> None:
    def append(size: int) -> None:
        for _ in range(size // (2 * MIB)):
            history.append(8)
            # As a writer would that is slower than the bucket.
            until(lambda: all(len(each.files(".log", ".zst")) < 8 for each in members))

    flags = "--min-in-sync=1", "--failover-timeout=10s", "--seal-after=10s"
    with (
        small_volume("size=1g") as volume,
        unstarted_group(prefix, seaweed.endpoint, *flags) as (a, small, _),
    ):
        members = [a]
        a.start()
        await_in_sync(a, 1)
        history = History(a, size=256 * KIB)
        append(10 * GIB)
        until(lambda: history.describe()["tiered_bytes"] >= 10 * GIB)
        a.await_cold(len(a.files(".tier")))

        small.move_to(volume / "data")
        small.change("--tier-keep-local=24h")
        small.start()
        await_in_sync(a, 2)
        assert small.metric("tier_fetched_bytes_total") == 0
        Rpc(a).HandOver(member="b")
        until(lambda: refusal_of(small) is None)
        history.store = small
        append(2 * GIB)
        a.kill()

        for first in range(1, history.end, 1024):
            lsns = range(first, min(first + 1024, history.end))
            history.check(lsns, from_lsn=first, limit=len(lsns), allow_stale=True)
        until(lambda: refusal_of(small) is None)
        history.trim()
        until(lambda: not bucket.names(prefix))


def test_kills_at_random_lose_and_leave_nothing(
    bucket: S3Client, seaweed: Seaweed, prefix: str
) -> None:
    chance = random.Random(int(os.environ.get("FIRMLOG_SEED", "1")))
    with Store(prefix, seaweed.endpoint) as store:
        history = History(store, size=10_000)
        for _ in range(60):
            history.append_files(chance.randint(1, 2), chance.randint(1, 300))
            if chance.random() < 0.3:
                history.trim(chance.randint(history.first, history.end))
            # A stop writes the checkpoint that the next start's uploads wait for.
            store.stop()
            for _ in range(3):
                store.start()
                time.sleep(chance.choice([0.05, 0.2, 1.2]) * chance.random())
                store.kill()
            store.start()
            history.check()
        assert bucket.names(prefix)
        store.stop()
        assert store.tool("verify").returncode == 0
        store.start()
        history.trim()
        until(lambda: not bucket.names(prefix))
