"""What the S3 client makes of URLs and endpoints. Nothing here makes a request."""

from collections.abc import Iterator

import pytest

from s3_client import S3Client, S3Error


@pytest.fixture
def parser() -> Iterator[S3Client]:
    with S3Client({}) as client:
        yield client


def test_a_tier_url_has_one_spelling(parser: S3Client) -> None:
    for typed, normal in {
        "s3://logs": "s3://logs",
        "S3://logs/": "s3://logs",
        "s3://Old_Logs.1/a/B//": "s3://Old_Logs.1/a/B",
        "s3://logs/día 1/a+b=%20": "s3://logs/día 1/a+b=%20",
    }.items():
        assert parser.text("tier_url", typed) == normal


def test_a_bad_tier_url_is_refused_with_its_cause(parser: S3Client) -> None:
    for typed, cause in {
        b"": "must be s3://BUCKET",
        b"https://logs/a": "must be s3://BUCKET",
        b"s3://": "not a bucket's name",
        b"s3://my logs/a": '"my logs" is not a bucket\'s name',
        b"s3://-logs": "not a bucket's name",
        b"s3://key:hunter2/x@logs/a": "without credentials",
        b"s3://localhost:9000/logs": "server's address",
        b"s3://logs?secret=hunter2": "no \\?options",
        b"s3://logs/a?secret=hunter2": "no \\?options",
        b"s3://logs//a": "two slashes",
        b"s3://logs/a/../b": "has . or ..",
        b"s3://logs/a\\b": "backslash",
        b"s3://logs/a ": "ends with a space",
        b"s3://logs/a\x1b[2J": "control character",
        b"s3://logs/caf\xe9": "not UTF-8",
        b"s3://logs/" + b"a" * 513: "512 bytes",
    }.items():
        with pytest.raises(S3Error, match=f"^INVALID_ARGUMENT: .*{cause}") as refusal:
            parser.call("tier_url", typed)
        assert "hunter2" not in str(refusal.value)
        assert str(refusal.value).isprintable()


def test_an_endpoint_has_one_spelling(parser: S3Client) -> None:
    for typed, normal in {
        "http://127.0.0.1:9000/": "http://127.0.0.1:9000",
        "HTTPS://Store.Example:443": "https://store.example",
        "http://[::1]:443": "http://[::1]:443",
    }.items():
        assert parser.text("endpoint", typed) == normal


def test_a_bad_endpoint_is_refused_with_its_cause(parser: S3Client) -> None:
    for typed, cause in {
        "": "must be http://HOST",
        "localhost:9000": "must be http://HOST",
        "file:///etc": "must be http://HOST",
        "http://": "host or port",
        "http:///localhost": "host or port",
        "http://local host": "host or port",
        "http://localhost:0": "host or port",
        "http://localhost:65536": "host or port",
        "http://key:hunter2@localhost": "no credentials",
        "http://localhost/logs": "without a bucket",
        "http://localhost/?hunter2": "nothing after it",
    }.items():
        with pytest.raises(S3Error, match=f"^INVALID_ARGUMENT: .*{cause}") as refusal:
            parser.call("endpoint", typed)
        assert "hunter2" not in str(refusal.value)
    with pytest.raises(S3Error, match="endpoint is not valid"):
        parser.call("connect", "localhost:9000")


def test_a_bucket_is_in_amazons_host_name_where_it_fits(parser: S3Client) -> None:
    for (endpoint, region, name), url in {
        ("", "eu-west-1", "logs/a b/~c"): "https://logs.s3.eu-west-1.amazonaws.com/a%20b/~c",
        ("", "eu-west-1", "logs"): "https://logs.s3.eu-west-1.amazonaws.com/",
        ("", "cn-north-1", "logs/a"): "https://logs.s3.cn-north-1.amazonaws.com.cn/a",
        ("", "us-east-1", "my.logs/a"): "https://s3.us-east-1.amazonaws.com/my.logs/a",
        ("", "us-east-1", "My_Logs/a"): "https://s3.us-east-1.amazonaws.com/My_Logs/a",
        ("http://h:1", "auto", "logs/é=%2F"): "http://h:1/logs/%C3%A9%3D%252F",
    }.items():
        assert parser.text("url", endpoint, region, f"s3://{name}") == url


def test_the_variable_for_s3_comes_before_the_general_one() -> None:
    for special, general, found in ("a", "b", "a"), ("", "b\r", "b"), ("", "", "none"):
        with S3Client({"AWS_ENDPOINT_URL_S3": special, "AWS_ENDPOINT_URL": general}) as client:
            assert client.text("endpoint_variable") == found
