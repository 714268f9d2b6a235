"""The S3 client before a service that fails, and before things that are no such service."""

import dataclasses
import re
import urllib.parse

import pytest

from harness import eventually, reserved_address
from proxy import HANG_UP, Answer, Proxy, Request, error
from s3_client import S3Client, S3Error
from seaweed import BUCKET, OWNER

DATA = bytes(range(256)) * 400
ATTEMPTS = 6
WEB_PAGE = b"<html><body>Welcome</body></html>"


@pytest.fixture
def name(bucket: S3Client, proxy: Proxy, prefix: str) -> str:
    """Of an object with DATA. `bucket` then goes through the proxy."""
    bucket.put(f"{prefix}/a", DATA)
    bucket.connect(proxy.endpoint)
    return f"{prefix}/a"


def every_call(name: str) -> list[list[str]]:
    return [
        ["get", name, "0", "100000"],
        ["put", f"{name}2", "text"],
        ["copy", name, f"{name}3"],
        ["list", name, ""],
        ["delete", f"{name}2"],
    ]


def cut_short(request: Request) -> Answer:
    answer = request.forward()
    return dataclasses.replace(answer, cut_at=len(answer.body) // 2) if answer.body else HANG_UP


def without_range(request: Request) -> Answer:
    del request.headers["range"]
    return request.forward()


def listing(*keys: str, token: str = "") -> Answer:
    fields = "".join(f"<Contents><Key>{key}</Key></Contents>" for key in keys)
    fields += f"<IsTruncated>{'true' if token else 'false'}</IsTruncated>"
    fields += f"<NextContinuationToken>{token}</NextContinuationToken>"
    return Answer(200, f"<ListBucketResult>{fields}</ListBucketResult>".encode())


def test_passing_faults_are_retried(bucket: S3Client, proxy: Proxy, name: str) -> None:
    faults = error(500, "InternalError"), error(503, "SlowDown"), error(400, "RequestTimeout")
    for call in every_call(name):
        proxy.answer_next(*faults, Answer(502, WEB_PAGE), cut_short)
        result = bucket.call(*call)
        assert len(proxy.requests) == ATTEMPTS
        assert call[0] != "get" or result == [DATA[:100_000]]
    assert bucket.names(name) == [name, f"{name}3"]


def test_retries_end(bucket: S3Client, proxy: Proxy, name: str) -> None:
    with proxy.ruled(error(503, "SlowDown", "Go slower.")):
        for call in every_call(name):
            proxy.answer_next()
            with pytest.raises(S3Error, match=r"^UNAVAILABLE: .*503 SlowDown \(Go slower.\)"):
                bucket.call(*call)
            assert len(proxy.requests) == ATTEMPTS


def test_a_server_that_is_down_is_unavailable(bucket: S3Client, prefix: str) -> None:
    with reserved_address() as nobody:
        bucket.call("connect", f"http://{nobody}")
        with pytest.raises(S3Error, match=f"^UNAVAILABLE: .* at http://{nobody}: .*connect"):
            bucket.get(f"{prefix}/a")


def test_a_body_is_sent_with_its_hash_and_again_if_it_has_changed(
    bucket: S3Client, proxy: Proxy, name: str
) -> None:
    proxy.answer_next(error(400, "XAmzContentSHA256Mismatch"))
    bucket.put(name, b"abc")
    digest = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    assert [request.headers["x-amz-content-sha256"] for request in proxy.requests] == [digest] * 2


def test_a_copy_may_fail_inside_its_200(bucket: S3Client, proxy: Proxy, name: str) -> None:
    proxy.answer_next(error(200, "InternalError"), Answer(200, b"  "), Answer(200, b"<CopyObjectR"))
    bucket.copy(name, f"{name}2")
    assert bucket.get(f"{name}2") == DATA
    for answer, code in {
        "AccessDenied": "UNAVAILABLE",
        "NoSuchBucket": "UNAVAILABLE",
        "NoSuchKey": "NOT_FOUND",
    }.items():
        proxy.answer_next(error(200, answer))
        with pytest.raises(S3Error, match=f"^{code}: cannot copy .*{answer}"):
            bucket.copy(name, f"{name}3")


def test_a_refusal_is_final_and_says_what_to_do(bucket: S3Client, proxy: Proxy, name: str) -> None:
    moved = error(301, "PermanentRedirect")
    moved.headers["x-amz-bucket-region"] = "eu-west-1"
    for answer, advice in [
        (moved, "set AWS_REGION to the bucket's region, eu-west-1"),
        (error(400, "AuthorizationHeaderMalformed", more="<Region>sa-east-1</Region>"), "sa-east"),
        (Answer(307, headers={"location": f"{proxy.endpoint}/elsewhere"}), "not followed"),
        (error(403, "RequestTimeTooSkewed"), "clock"),
        (error(403, "AccessDenied"), "s3:ListBucket"),
        (error(400, "ExpiredToken"), "ExpiredToken"),
        (error(404, "NoSuchBucket"), "NoSuchBucket"),
        (Answer(404, WEB_PAGE), "404 without S3's answer; check that the endpoint"),
        (Answer(404), "404 without S3's answer"),
        (Answer(416), "416 without S3's answer"),
        (Answer(403, bytes(9 << 20)), "too long"),
    ]:
        proxy.answer_next(answer)
        with pytest.raises(S3Error, match=f"^UNAVAILABLE: .*{advice}"):
            bucket.get(name)
        assert len(proxy.requests) == 1


@pytest.mark.parametrize("status", [200, 404])
def test_a_web_server_passes_for_no_bucket(
    bucket: S3Client, proxy: Proxy, name: str, status: int
) -> None:
    with proxy.ruled(Answer(status, WEB_PAGE)):
        for call in every_call(name):
            with pytest.raises(S3Error, match=r"^UNAVAILABLE: .*without S3's answer"):
                bucket.call(*call)


def test_a_server_may_ignore_ranges(bucket: S3Client, proxy: Proxy, name: str) -> None:
    with proxy.ruled(without_range):
        for offset, size in (0, 10), (70_000, 10), (0, len(DATA)), (102_399, 9), (102_400, 1):
            assert bucket.get(name, offset, size) == DATA[offset : offset + size]


def test_a_wrong_range_is_never_the_result(bucket: S3Client, proxy: Proxy, name: str) -> None:
    def part(body: bytes, content_range: str) -> Answer:
        return Answer(206, body, {"content-range": f"bytes {content_range}", "etag": "1"})

    for answer in [
        part(DATA[:10], "0-9/102400"),
        part(DATA[5:10], "5-9/102400"),
        part(DATA[5:10], "5-14/102400"),
        part(DATA[5:20], "5-19/102400"),
        Answer(206, DATA[5:15]),
        Answer(200, DATA, {"etag": "1"}, cut_at=8),
        Answer(200, DATA, {"etag": "1"}, cut_at=8, has_length=False),
        Answer(416, headers={"content-range": "bytes */102400"}),
    ]:
        with proxy.ruled(answer), pytest.raises(S3Error, match=r"^UNAVAILABLE"):
            bucket.get(name, 5, 10)
    with proxy.ruled(error(416, "InvalidRange")):
        assert bucket.get(name, 5, 10) == b""


def test_empty_pages_are_passed_and_strange_keys_left_out(
    bucket: S3Client, proxy: Proxy, name: str
) -> None:
    root = f"s3://{BUCKET}"
    proxy.answer_next(listing(token="t+/="), listing("p/c+d", "q", "p/a", "p/b&amp;", token="u"))
    assert bucket.page(f"{root}/p/", f"{root}/p/a") == ([f"{root}/p/b&", f"{root}/p/c+d"], True)
    # In the form and order that a signature needs.
    assert urllib.parse.urlsplit(proxy.requests[1].path).query == (
        "continuation-token=t%2B%2F%3D&encoding-type=url&list-type=2&prefix=p%2F&start-after=p%2Fa"
    )
    with proxy.ruled(listing(token="same")), pytest.raises(S3Error, match="do not end"):
        bucket.page(name)


def test_a_stalled_request_is_made_again(bucket: S3Client, proxy: Proxy, name: str) -> None:
    bucket.connect(proxy.endpoint, stall_seconds=1)
    with proxy.stalled(lambda _: len(proxy.requests) == 1) as held:
        assert bucket.get(name) == DATA
        assert len(held) == 1


def test_cancelling_ends_requests_pauses_and_later_calls(
    bucket: S3Client, proxy: Proxy, name: str
) -> None:
    ten_minutes = 600
    bucket.call("connect_with", proxy.endpoint, ten_minutes, ten_minutes * 1000)
    proxy.answer_next(error(503, "SlowDown"))
    with proxy.stalled() as held:
        for call in every_call(name):
            bucket.call("start", *call)
        eventually(lambda: len(held) == 4)
        bucket.call("cancel")
        for call in [["finish"]] * 5 + every_call(name):
            with pytest.raises(S3Error, match=r"^CANCELLED"):
                bucket.call(*call)
    assert len(proxy.requests) == 5


def test_a_servers_words_are_short_printable_and_keep_secrets(proxy: Proxy, prefix: str) -> None:
    with S3Client(OWNER.variables() | {"AWS_SESSION_TOKEN": "the-token"}) as client:
        words = f"\x1b[2J\u202e\nthe-token {OWNER.secret} {'long ' * 10_000}"
        proxy.answer_next(error(400, "InvalidToken", words))
        with pytest.raises(S3Error, match=r"InvalidToken .*\[token\] \[secret\]") as refusal:
            client.connect(proxy.endpoint).get(f"{prefix}/a")
    assert re.fullmatch("[ -~]{,600}", str(refusal.value))
