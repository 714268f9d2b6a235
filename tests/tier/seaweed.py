"""Runs SeaweedFS, a real S3 server that checks signatures, on loopback."""

import contextlib
import json
import os
import shutil
import subprocess
import urllib.parse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import ROOT, eventually, fetch, reserved_address, run

BUCKET = "history"
OTHER_BUCKET = "other.history"
SERVERS = "master", "volume", "filer", "s3"


@dataclass(frozen=True)
class Keys:
    key_id: str
    secret: str

    def variables(self) -> dict[str, str]:
        return {"AWS_ACCESS_KEY_ID": self.key_id, "AWS_SECRET_ACCESS_KEY": self.secret}

    def lines(self, heading: str = "default") -> str:
        """As in a credentials file."""
        return (
            f"[{heading}]\naws_access_key_id = {self.key_id}\n"
            f"aws_secret_access_key = {self.secret}\n"
        )


OWNER = Keys("OWNER", "the/owner+has:this%20secret#1=")
WRITER = Keys("WRITER", "the-writers-secret")
READER = Keys("READER", "the-readers-secret")
RIGHTS = {
    OWNER: ["Admin", "Read", "Write", "List"],
    WRITER: ["Read", "Write", "List"],
    READER: ["Read", "List"],
}


@dataclass(frozen=True)
class Seaweed:
    address: str  # Of its S3 port.
    filer: str  # Serves the same objects as plain files.

    @property
    def endpoint(self) -> str:
        return f"http://{self.address}"

    def text_of(self, name: str) -> str:
        """Fetches an object without the client that is under test."""
        return fetch(f"http://{self.filer}/buckets/{urllib.parse.quote(name[len('s3://') :])}")


def _identities() -> str:
    identities = [
        {
            "name": keys.key_id,
            "credentials": [{"accessKey": keys.key_id, "secretKey": keys.secret}],
            "actions": actions,
        }
        for keys, actions in RIGHTS.items()
    ]
    return json.dumps({"identities": identities})


def _try_put(url: str, body: str) -> bool:
    signing = "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{OWNER.key_id}:{OWNER.secret}"
    curl = "curl", "-q", "-s", "--noproxy", "*", "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"
    answer = run(*curl, *signing, "-w%{http_code}", "-XPUT", "-d", body, url)
    return answer.stdout.endswith(("200", "409"))  # The second if the bucket is there.


def _require_loopback(pid: int) -> None:
    owned = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            owned.add(os.readlink(link))
    rows = [
        row.split()
        for table in Path("/proc/net").glob("tcp*")
        for row in table.read_text().splitlines()[1:]
    ]
    hosts = {
        row[1].split(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in owned
    }
    assert hosts == {"0100007F"}, hosts


@contextlib.contextmanager
def running_seaweed() -> Iterator[Seaweed]:
    """It has BUCKET and OTHER_BUCKET."""
    weed = shutil.which("weed", path=f"{ROOT}/build/tools/bin:{os.environ['PATH']}")
    if not weed:
        raise RuntimeError("there is no SeaweedFS: run scripts/test tier")
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(TemporaryDirectory(prefix="firmlog-")))
        (home / "identities.json").write_text(_identities())
        places = {
            f"{server}.port{kind}": stack.enter_context(reserved_address())
            for server in SERVERS
            for kind in ("", ".grpc")
        }
        command = [
            *(weed, "-logtostderr", "server", f"-dir={home}", "-master.telemetry=false"),
            *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0"),
            *(f"-{flag}={place.split(':')[1]}" for flag, place in places.items()),
            *("-s3", f"-s3.config={home}/identities.json", "-s3.iam=false"),
            *(f"-s3.localSocket={home}/s3", f"-filer.localSocket={home}/filer"),
            *("-volume.max=64", "-volume.minFreeSpace=64MiB"),
            *("-master.raftHashicorp", "-master.electionTimeout=1s"),
        ]
        for server in SERVERS:  # It takes no flag for these.
            port = places[f"{server}.port.grpc"].split(":")[1]
            stack.callback(Path(f"/tmp/seaweedfs-{server}-grpc-{port}.sock").unlink, True)
        log = stack.enter_context((home / "output").open("w"))
        process = stack.enter_context(
            subprocess.Popen(command, cwd=home, env={"HOME": str(home)}, stdout=log, stderr=log)
        )
        stack.callback(process.kill)
        seaweed = Seaweed(places["s3.port"], places["filer.port"])

        def takes_objects(bucket: str) -> bool:
            assert process.poll() is None, (home / "output").read_text()[-4000:]
            url = f"{seaweed.endpoint}/{bucket}"
            return _try_put(url, "") and _try_put(f"{url}/first", "x" * 10_000)

        # After its first write, it holds others back for its first 15 s.
        eventually(lambda: takes_objects(BUCKET) and takes_objects(OTHER_BUCKET))
        _require_loopback(process.pid)
        yield seaweed
