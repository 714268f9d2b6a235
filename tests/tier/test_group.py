"""The members of a group share their objects."""

from group import refusal_of
from proxy import Proxy
from s3_client import S3Client
from stores import History, await_in_sync, unstarted_group, until
from victim import Rpc


def test_a_new_member_takes_the_list_and_can_lead(
    bucket: S3Client, proxy: Proxy, prefix: str
) -> None:
    with unstarted_group(prefix, proxy.endpoint, "--failover-timeout=5s") as (a, b, c):
        a.start()
        b.start()
        await_in_sync(a, 2)
        history = History(a).append_files(2)
        a.await_cold(2)
        b.await_cold(2)
        names = bucket.names(prefix)
        assert len(names) == 2

        proxy.answer_next()
        c.start()
        await_in_sync(a, 3)
        assert (len(c.files(".tier")), c.files(".log", ".zst")) == (2, [])
        assert not [request for request in proxy.requests if "list-type" not in request.path]

        history.append_files(1)
        a.kill()
        until(lambda: refusal_of(b) is None or refusal_of(c) is None)
        history.store = b if refusal_of(b) is None else c
        history.check()
        if history.store is b:
            Rpc(b).HandOver(member="c")
            until(lambda: refusal_of(c) is None)
        history.store = c
        history.append_files(1)
        history.trim(601)
        b.await_cold(3)
        c.await_cold(3)
        until(lambda: names[0] not in bucket.names(prefix))
        history.check()

        a.start()
        await_in_sync(c, 3)
        a.await_cold(3)
        history.store = a
        history.check(allow_stale=True)
        history.store = c
        history.trim()
        until(lambda: not bucket.names(prefix))
