"""The rendered pods' own commands and environment, in network namespaces."""

import contextlib
import hashlib
import itertools
import sys
import threading

from group import running_etcd
from harness import background, certify, eventually, output, run
from networks import HUB_ADDRESS
from pods import Pod, render
from runtime import Container

DOMAIN = "orders-firmlog.shop.svc.cluster.local"
SMALL = {"journal-size": "16MiB"}


def add_secret(directory, name, files):
    (directory / name).mkdir()
    for key, text in files.items():
        (directory / name / key).write_text(text)
    return name


def add_tls_secret(directory, name):
    authority, _ = certify(directory, f"{name}-ca")
    certificate, key = certify(directory, f"*.{DOMAIN}", f"{name}-ca")
    files = {"ca.crt": authority, "tls.crt": certificate, "tls.key": key}
    return add_secret(directory, name, {key: path.read_text() for key, path in files.items()})


def start_etcd(stack, network):
    """Gives the chart's values for it."""
    address, _ = stack.enter_context(running_etcd(f"{HUB_ADDRESS}:2379", network.on_hub()))
    return {"endpoints": [address]}


@contextlib.contextmanager
def feeding(writer):
    """Gives the lines so far."""
    lines, done = [], threading.Event()

    def feed():
        for number in itertools.islice(itertools.count(), 100_000):
            if done.wait(0.003):
                return
            lines.append(f"record {number}\n")
            writer.process.stdin.write(lines[-1])
            writer.process.stdin.flush()

    feeder = threading.Thread(target=feed)
    feeder.start()
    try:
        yield lines
    finally:
        done.set()
        feeder.join()


def test_by_default_a_stranger_reaches_only_the_probes(image, network, directory):
    settings = SMALL | {"max-keys": 20_000_000, "compress": False}
    with Pod(image, network, directory, render(settings=settings)["StatefulSet"], 0) as pod:
        pod.start()
        pod.await_ready()
        pod.container.execute("firmlog", "create", "salaries")
        assert pod.container.execute("firmlog", "append", "salaries", "kept").stdout == "1\n"
        assert pod.get("grpc", "/").returncode == 7  # Refused.
        metrics = pod.get("metrics", "/metrics").stdout
        assert 'firmlog_objects_limit{kind="keys"} 20000000' in metrics
        assert "salaries" not in metrics
        assert pod.delete() == 0
        pod.start()
        pod.await_ready()
        assert pod.container.execute("firmlog", "read", "salaries").stdout == "kept\n"


def test_kafka_tiering_and_the_monitor_are_wired(image, network, directory):
    keys = "[default]\naws_access_key_id = FROMSECRET\naws_secret_access_key = x\n"
    members = render(
        settings=SMALL,
        security={"insecure": True},
        kafka={"enabled": True},
        monitoring={"podMonitor": True},
        storage={"journal": {"size": "1Gi"}},
        tier={
            "url": "s3://bucket/prefix",
            "endpoint": f"http://{HUB_ADDRESS}:9000",
            "region": "eu-west-1",
            "credentialsSecret": add_secret(directory, "aws", {"credentials": keys}),
        },
    )["StatefulSet"]
    hear = f"import socket; s = socket.create_server(('{HUB_ADDRESS}', 9000)); s.settimeout(60)"
    hear += "; print(s.accept()[0].recv(9000))"
    with (
        background(*network.on_hub(sys.executable, "-c", hear)) as bucket,
        Pod(image, network, directory, members, 0) as pod,
    ):
        pod.start()
        pod.await_ready()
        pod.container.execute("firmlog", "create", "events")
        assert 'log="events"' in pod.get("metrics", "/metrics").stdout
        brokers = output(*network.on_hub("kcat", "-L", "-b", network.addresses[pod.host]))
        assert f"at {pod.host}:9092" in brokers
        assert (directory / pod.name / "firmlog-journal/journal/control").exists()
        request = bucket.communicate()[0]
    assert all(part in request for part in ("/bucket/prefix/", "FROMSECRET/", "/eu-west-1/"))


def test_the_daemon_accepts_every_secret_where_it_is_mounted(image, network, directory):
    secret = add_tls_secret(directory, "all")
    members = render(
        replicas=3,
        etcd={"endpoints": ["https://etcd:2379"], "tlsSecret": secret, "clientCertificate": True},
        security={"tlsSecret": secret, "clientCertificates": True, "peerTlsSecret": secret},
        kafka={"enabled": True},
    )["StatefulSet"]
    with Pod(image, network, directory, members, 0) as pod:
        pod.start("--check-config")
        code, said = pod.container.finish()
        assert code == 0, said


def test_a_single_daemon_becomes_a_group_that_has_its_records(image, network, directory):
    values = {"settings": SMALL, "security": {"insecure": True}}
    with contextlib.ExitStack() as stack:
        single = stack.enter_context(
            Pod(image, network, directory, render(**values)["StatefulSet"], 0)
        )
        single.start()
        single.await_ready()
        single.container.execute("firmlog", "create", "events")
        single.container.execute("firmlog", "append", "events", "kept")

        etcd = start_etcd(stack, network)
        members = render(replicas=3, etcd=etcd, **values)["StatefulSet"]
        pods = [stack.enter_context(Pod(image, network, directory, members, i)) for i in range(3)]
        for pod in pods[1:]:
            pod.start()
            eventually(lambda pod=pod: "to found the group" in pod.container.output())
            assert not pod.passes("readinessProbe")
        assert single.delete() == 0
        pods[0].start()
        for pod in pods:
            pod.await_ready()
        assert pods[2].container.execute("firmlog", "read", "events").stdout == "kept\n"


def test_a_group_loses_nothing_to_what_a_cluster_does_to_pods(image, network, directory):
    rights = f"token-sha256:{hashlib.sha256(b'open').hexdigest()} admin *\nuser:firmlog admin *\n"
    security = {
        "tlsSecret": add_tls_secret(directory, "clients"),
        "peerTlsSecret": add_tls_secret(directory, "members"),
        "accessSecret": add_secret(directory, "rights", {"access": rights}),
    }
    with contextlib.ExitStack() as stack:
        etcd = start_etcd(stack, network)
        members = render(replicas=3, etcd=etcd, security=security, settings=SMALL)["StatefulSet"]
        pods = [stack.enter_context(Pod(image, network, directory, members, i)) for i in range(3)]
        place = network.attach("client")

        def client(*arguments, among=pods):
            return stack.enter_context(
                Container(
                    image,
                    ["firmlog", "--timeout=50s", "--tls-ca=/etc/clients/ca.crt", *arguments],
                    mounts={"/etc/clients": directory / "clients", "/etc/hosts": network.hosts},
                    environment={
                        "FIRMLOG_SERVER": ",".join(f"{pod.host}:7420" for pod in among),
                        "FIRMLOG_TOKEN": "open",
                    },
                    network=place,
                )
            )

        def leader():
            eventually(lambda: any(pod.get("metrics", "/leader").returncode == 0 for pod in pods))
            return min(pods, key=lambda pod: pod.get("metrics", "/leader").returncode)

        def start(*these):
            for pod in these:
                pod.start()
            for pod in pods:
                pod.await_ready()

        start(*pods)
        assert client("create", "events").finish()[0] == 0
        assert "events" in leader().container.execute("firmlog", "list").stdout
        writer = client("append", "events")
        with feeding(writer) as lines:
            moved = leader()
            moved.delete("KILL")
            start(moved)

            emptied = leader()
            emptied.delete("KILL")
            emptied.lose_volumes()
            start(emptied)

            for pod in reversed(pods):
                assert pod.delete() == 0
                start(pod)
        code, said = writer.finish()
        assert code == 0, said[-2000:]
        assert len(lines) > 100
        assert client("read", "events").finish() == (0, "".join(lines))
        for pod in pods:
            stale = "read", "--stale", "events"
            eventually(lambda p=pod, s=stale: client(*s, among=[p]).finish()[1] == "".join(lines))
        stranger = network.on_hub("curl", "--noproxy", "*", "-sm5", "--http2-prior-knowledge")
        assert run(*stranger, f"{network.addresses[pods[0].host]}:7422").returncode != 0
