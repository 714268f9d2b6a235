"""The S3 client's calls, against a real server."""

import random

import pytest

from proxy import Proxy
from s3_client import S3Client, S3Error
from seaweed import BUCKET, OTHER_BUCKET, OWNER, Seaweed


def test_an_object_is_written_read_by_ranges_and_deleted(bucket: S3Client, prefix: str) -> None:
    name, data = f"{prefix}/a", random.Random(1).randbytes(9_000_000)  # It keeps pieces of 8 MiB.
    bucket.put(name, data)
    assert bucket.get(name) == data
    end = len(data)
    for offset, size in (0, 1), (8_388_000, 1000), (end - 5, 5), (end - 5, 6), (end - 1, 2**64 - 1):
        assert bucket.get(name, offset, size) == data[offset : offset + size]
    for offset in end, end + 1, 2**64 - 1:
        assert bucket.get(name, offset, 10) == b""
    for _ in range(2):
        bucket.delete(name)
        with pytest.raises(S3Error, match=f'^NOT_FOUND: cannot read "{name}" at http.*NoSuchKey'):
            bucket.get(name)


def test_an_object_may_be_empty(bucket: S3Client, prefix: str) -> None:
    bucket.put(f"{prefix}/a", b"")
    assert bucket.names(prefix) == [f"{prefix}/a"]
    assert bucket.get(f"{prefix}/a") == bucket.get(f"{prefix}/a", 3, 1) == b""


@pytest.mark.parametrize("text", ["a b+c", "k=v&w,x;y:z@", "%41%2F%", "día/日誌", "<'\"#*~(!$)>[]"])
def test_any_prefix_is_signed_and_stored_as_it_is(
    bucket: S3Client, seaweed: Seaweed, prefix: str, text: str
) -> None:
    folder = bucket.text("tier_url", f"{prefix}/{text}/")
    first, second = f"{folder}/1", f"{folder}/2"
    bucket.put(first, b"text")
    bucket.copy(first, second)
    assert bucket.get(second).decode() == seaweed.text_of(second) == "text"
    assert bucket.page(f"{folder}/") == ([first, second], False)
    assert bucket.page(f"{folder}/", first) == ([second], False)
    bucket.delete(first)
    assert bucket.names(f"{folder}/") == [second]


def test_a_copy_crosses_buckets_and_tells_of_a_missing_source(
    bucket: S3Client, prefix: str
) -> None:
    source, target = f"{prefix}/a", f"{prefix}/a".replace(BUCKET, OTHER_BUCKET)
    with pytest.raises(S3Error, match=r"^NOT_FOUND"):
        bucket.copy(source, target)
    bucket.put(source, b"text" * 10_000)
    bucket.copy(source, target)
    bucket.delete(source)
    assert bucket.get(target) == b"text" * 10_000


def test_a_long_listing_comes_in_pages(bucket: S3Client, prefix: str) -> None:
    names = [f"{prefix}/{number // 400}/{number:04}" for number in range(1003)]
    for name in *names, f"{prefix}-beside/a":
        bucket.put(name, b"")
    assert bucket.page(f"{prefix}/") == (names[:1000], True)
    assert bucket.page(f"{prefix}/", names[999]) == (names[1000:], False)
    assert bucket.page(f"{prefix}/", names[398]) == (names[399:], False)
    assert bucket.page(f"{prefix}/1/", names[0]) == (names[400:800], False)
    assert bucket.page(f"{prefix}/", names[-1]) == bucket.page(f"{prefix}/9") == ([], False)


def test_a_missing_bucket_is_not_a_missing_object(bucket: S3Client) -> None:
    for call in ["get", "s3://absent/a", "0", "1"], ["list", "s3://absent/", ""]:
        with pytest.raises(S3Error, match=r"^UNAVAILABLE: .*HTTP 404 NoSuchBucket"):
            bucket.call(*call)


def test_no_request_is_about_the_bucket_itself(bucket: S3Client, proxy: Proxy) -> None:
    bucket.connect(proxy.endpoint)
    for key in "", ".", "a/..":
        with pytest.raises(S3Error, match="not an object's name"):
            bucket.delete(f"s3://{OTHER_BUCKET}/{key}")
    assert not proxy.requests


def test_calls_share_a_connection_and_may_overlap(proxy: Proxy, prefix: str) -> None:
    with S3Client(OWNER.variables()) as client:
        client.call("connect", proxy.endpoint)
        for number in range(20):
            client.put(f"{prefix}/{number}", b"%d" % number)
        assert len({request.port for request in proxy.requests}) == 1
        for number in range(20):
            client.call("start", "get", f"{prefix}/{number}", 0, 10)
        assert [client.text("finish") for _ in range(20)] == [str(n) for n in range(20)]
