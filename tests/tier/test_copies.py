"""Backups of a tiered store, and stores that share a prefix."""

import copy
import json
import shutil
from pathlib import Path

import pytest

from proxy import Proxy, error
from s3_client import S3Client
from stores import History, Store, until


def size_of(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def restore(backup: Path, store: Store) -> None:
    restored = store.tool("restore", str(backup), "--journal-size=16MiB")
    assert restored.returncode == 0, restored


def test_a_backup_says_what_it_leaves_and_can_take_everything(
    store: Store, proxy: Proxy, prefix: str, tmp_path: Path
) -> None:
    history = History(store, size=10_000).append_files(2, 200)
    store.await_cold(2)
    backup = tmp_path / "backup"
    with proxy.ruled(error(403, "AccessDenied")):
        listed = store.run("grpc", "--json", "backup", str(backup))
        assert listed.returncode == 0, listed
        assert json.loads(listed.stdout)["left_in_bucket_bytes"] > 4_000_000 > 4 * size_of(backup)
        assert prefix in listed.stderr
        assert "--everything" in listed.stderr
        refused = store.run("grpc", "--timeout=3s", "backup", "--everything", str(backup))
        assert refused.returncode not in (0, 8), refused

    whole = store.run("grpc", "--json", "backup", "--everything", str(backup))
    assert whole.returncode == 0, whole
    assert json.loads(whole.stdout)["left_in_bucket_bytes"] == 0
    with (
        proxy.ruled(error(403, "AccessDenied")),
        Store(prefix, proxy.endpoint, start=False) as history.store,
    ):
        restore(backup, history.store)
        history.store.start()
        history.check()


@pytest.mark.parametrize("trimmer", ["original", "copy"])
@pytest.mark.parametrize("means", ["restore", "cp"])
def test_a_store_and_its_copy_keep_their_own_objects(
    store: Store, bucket: S3Client, proxy: Proxy, prefix: str, means: str, trimmer: str
) -> None:
    original = History(store).append_files(2)
    store.await_cold(2)
    twin = copy.deepcopy(original, {id(store): store})
    with Store(prefix, proxy.endpoint, start=False) as twin.store:
        if means == "restore":
            store.cli("backup", str(twin.store.directory / "backup"))
            restore(twin.store.directory / "backup", twin.store)
        else:
            store.stop()
            shutil.copytree(store.data, twin.store.data)
            store.start()
        assert not twin.store.files(".log", ".zst")

        proxy.answer_next()
        twin.store.start()
        twin.check()
        homes = {original: store.home(), twin: twin.store.home()}
        assert homes[original] != homes[twin]
        until(lambda: len(bucket.names(homes[twin])) == 2)
        until(lambda: twin.store.metric("tier_pending_bytes") == 0)
        assert not any(request.body for request in proxy.requests)

        goes, stays = (original, twin) if trimmer == "original" else (twin, original)
        kept = bucket.names(homes[stays])
        goes.trim()
        until(lambda: bucket.names(prefix) == kept)
        stays.store.restart()
        stays.check()


def test_an_old_image_of_the_disk_leaves_the_objects_alone(
    store: Store, bucket: S3Client, tmp_path: Path
) -> None:
    def put_back(image: Path) -> None:
        """The directories stay the same ones, as on a disk that is rolled back."""
        for path in store.data.rglob("*"):
            if path.is_file():
                path.unlink()
        shutil.copytree(image, store.data, dirs_exist_ok=True)

    history = History(store).append_files(2)
    store.await_cold(2)
    store.stop()
    shutil.copytree(store.data, tmp_path / "image")
    store.start()
    home = store.home()
    history.append_files(2)
    store.await_cold(4)
    store.stop()
    shutil.copytree(store.data, tmp_path / "original")
    names = bucket.names(home)

    put_back(tmp_path / "image")
    store.start()
    until(lambda: store.home() != home and len(bucket.names(store.home())) == 2)
    assert "the same disk image" in store.output()
    store.cli("delete", "history")
    until(lambda: not bucket.names(store.home()))
    store.stop()
    assert bucket.names(home) == names

    put_back(tmp_path / "original")
    store.start()
    history.check()
    assert store.home() == home


def test_a_copy_that_trims_before_it_has_objects_deletes_none(
    store: Store, bucket: S3Client, proxy: Proxy, prefix: str, tmp_path: Path
) -> None:
    original = History(store).append_files(2)
    store.await_cold(2)
    names = bucket.names(prefix)
    store.cli("backup", str(tmp_path / "backup"))
    with Store(prefix, proxy.endpoint, start=False) as twin:
        restore(tmp_path / "backup", twin)
        with proxy.stalled(lambda request: request.method == "PUT"):
            twin.start()
            twin.cli("delete", "history")
        # By the end of this log's life, it has dealt with the other's.
        later = History(twin, "later").append_files(1)
        twin.await_cold(1)
        later.trim()
        until(lambda: not bucket.names(twin.home()))
    assert bucket.names(prefix) == names
    original.check()


def test_two_stores_may_share_a_prefix(
    store: Store, bucket: S3Client, proxy: Proxy, prefix: str
) -> None:
    with Store(prefix, proxy.endpoint) as other:
        ours, theirs = (History(each).append_files(1) for each in (store, other))
        store.await_cold(1)
        other.await_cold(1)
        kept = bucket.names(other.home())
        assert len(kept) == 1 < len(bucket.names(prefix))
        ours.trim()
        until(lambda: bucket.names(prefix) == kept)
        theirs.check()
