"""Where the S3 client takes its credentials, region and authorities from."""

import re
from pathlib import Path

import pytest

from harness import certify
from proxy import Answer, Proxy
from s3_client import S3Client, S3Error
from seaweed import OWNER, READER, WRITER, Keys, Seaweed

NAME = "s3://history/never-written"


@pytest.fixture
def home(tmp_path: Path) -> Path:
    (tmp_path / ".aws").mkdir()
    return tmp_path


def signer(proxy: Proxy, variables: dict[str, str]) -> str:
    """The key id and region of a request that the server has accepted."""
    with S3Client(variables) as client:
        client.connect(proxy.endpoint).page(NAME)
    scope = re.findall("Credential=([^,]*)", proxy.requests[-1].headers["authorization"])[0]
    key_id, _, region, *_ = scope.split("/")
    return f"{key_id} {region}"


def test_the_server_checks_signatures_and_rights(seaweed: Seaweed) -> None:
    for keys, code in {
        Keys(OWNER.key_id, "wrong"): "SignatureDoesNotMatch",
        Keys("NOBODY", OWNER.secret): "InvalidAccessKeyId",
        READER: "AccessDenied",
    }.items():
        with S3Client(keys.variables()) as client:
            client.connect(seaweed.endpoint)
            for size in 10, 3_000_000:  # A large one is refused before it is sent.
                with pytest.raises(S3Error, match=f"^UNAVAILABLE: .*403 {code}"):
                    client.put(NAME, bytes(size))


def test_variables_come_before_files(proxy: Proxy, home: Path) -> None:
    config = OWNER.lines() + "region = r1\n" + WRITER.lines("profile other") + "region = r2\n"
    (home / ".aws/config").write_text(config)
    (home / "elsewhere").write_text(WRITER.lines())
    variables = {"HOME": str(home)}
    assert signer(proxy, variables) == "OWNER r1"
    (home / ".aws/credentials").write_text(READER.lines())
    for more, expected in [
        ({}, "READER r1"),
        ({"AWS_PROFILE": "other"}, "WRITER r2"),
        ({"AWS_SHARED_CREDENTIALS_FILE": "~/elsewhere"}, "WRITER r1"),
        ({"AWS_CONFIG_FILE": f"{home}/elsewhere"}, "READER us-east-1"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_DEFAULT_REGION": "r3"}, "READER r3"),
        ({"AWS_DEFAULT_REGION": "r3", "AWS_REGION": "r4\r"}, "READER r4"),
        (OWNER.variables() | {"AWS_PROFILE": "other"}, "OWNER r2"),
    ]:
        assert signer(proxy, variables | more) == expected


def test_files_are_read_as_people_save_them(proxy: Proxy, home: Path) -> None:
    clean = OWNER.lines() + "region = r1\n"
    for text in [
        "\ufeff" + clean.replace("\n", "\r\n"),
        clean.replace("\n", "\r"),
        clean.replace("\n", " \t\n\n  ").replace(" = ", "=").rstrip(),
        clean.replace(" = ", "\u00a0= ").replace("aws_access_key_id", "AWS_ACCESS_KEY_ID"),
        "# Ours\n" + clean.replace("\n", "  ; a remark\n;region = r2\n"),
        clean.replace(OWNER.secret, f'"{OWNER.secret}"').replace("[default]", "[ default ]"),
        f"[broken]\nwhat\n{clean}s3 =\n  region = r2\n{READER.lines('default2')}",
    ]:
        (home / ".aws/credentials").write_bytes(text.encode())
        assert signer(proxy, {"HOME": str(home)}) == "OWNER r1", text


def test_each_call_reads_the_file_and_says_what_it_lacks(proxy: Proxy, home: Path) -> None:
    file = home / ".aws/credentials"
    with S3Client({"HOME": str(home)}) as client:
        client.connect(proxy.endpoint)
        with pytest.raises(S3Error, match=f'no AWS credentials: .*"default" in "{file}"'):
            client.page(NAME)
        for text, cause in {
            b"[default]\naws_secret_access_key = hunter2": "no access key id",
            b"[default]\naws_access_key_id = hunter2": "no secret access key",
            b"[default]\n\nhunter2": "line 3 is not NAME = VALUE",
            b"[default]\ncredential_process = hunter2": "credential_process, which is not",
            f"{OWNER.lines()}role_arn = hunter2".encode(): "role_arn, which is not",
            f"{OWNER.lines()}aws_session_token = hunter2 x".encode(): "not printable ASCII",
            f"{OWNER.lines()}region = a.example/".encode(): "not the name of an AWS region",
            OWNER.lines().encode("utf-16"): "save it as UTF-8",
            b"#" * (2 << 20): "limit of 1MiB",
        }.items():
            file.write_bytes(text)
            with pytest.raises(S3Error, match=f"^UNAVAILABLE: .*{cause}") as refusal:
                client.page(NAME)
            assert "hunter2" not in str(refusal.value)
        assert not proxy.requests
        for keys in READER, WRITER:
            file.write_text(keys.lines())
            client.page(NAME)
            assert f"Credential={keys.key_id}/" in proxy.requests[-1].headers["authorization"]


def test_a_session_token_is_signed_and_stays_with_its_keys(proxy: Proxy, home: Path) -> None:
    (home / ".aws/credentials").write_text(OWNER.lines() + "aws_session_token = a/b+c==\n")
    for more, token in [
        ({}, "a/b+c=="),
        (READER.variables(), None),
        (READER.variables() | {"AWS_SESSION_TOKEN": "d"}, "d"),
    ]:
        proxy.answer_next(Answer(204))
        with S3Client({"HOME": str(home)} | more) as client:
            client.connect(proxy.endpoint).delete(NAME)
        headers = proxy.requests[0].headers
        assert headers.get("x-amz-security-token") == token
        assert (";x-amz-security-token" in headers["authorization"]) == bool(token)


def test_only_the_bundles_authorities_are_trusted(seaweed: Seaweed, home: Path) -> None:
    authority, stranger = certify(home, "authority")[0], certify(home, "stranger")[0]
    bundle = home / "bundle"
    with (
        Proxy(seaweed.address, certify(home, "localhost", "authority")) as proxy,
        S3Client(OWNER.variables() | {"AWS_CA_BUNDLE": str(bundle)}) as client,
    ):
        for trusted, endpoint in [
            (stranger, proxy.endpoint),
            (authority, proxy.endpoint.replace("localhost", "127.0.0.1")),
        ]:
            bundle.write_text(trusted.read_text())
            with pytest.raises(S3Error, match=r"^UNAVAILABLE: .*certificate.*AWS_CA_BUNDLE"):
                client.connect(endpoint).page(NAME)
        assert not proxy.requests
        assert client.connect(proxy.endpoint).page(NAME) == ([], False)
