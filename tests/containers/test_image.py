"""The image, as a container runtime runs it."""

import itertools
import os
import re
import shlex

import pytest

from harness import ROOT, eventually, run
from runtime import USER, VOLUME, Container

SMALL = {"FIRMLOGD_JOURNAL_SIZE": "16MiB"}


@pytest.fixture
def volume(image, directory):
    return {VOLUME: image.new_volume(directory / "volume")}


def firmlog(image, *arguments, **options):
    with Container(image, ["firmlog", *arguments], **options) as client:
        return client.finish()


def test_it_is_small_and_has_no_base(image, version):
    files = [path for path in (image.bundle / "rootfs").rglob("*") if not path.is_symlink()]
    assert sum(path.stat().st_size for path in files if path.is_file()) < 60e6
    assert not [path for path in files if path.name == "sh"]
    assert image.for_docker["RepoTags"] == [f"firmlog:{version}", "firmlog:latest"]
    assert list(image.config["Volumes"]) == [VOLUME]
    assert "ExposedPorts" not in image.config


def test_it_is_healthy_stops_cleanly_and_keeps_its_store_in_the_volume(image, volume):
    kind, *check = image.config["Healthcheck"]["Test"]
    assert kind == "CMD"
    with Container(image, mounts=volume, environment=SMALL) as daemon:
        daemon.await_ready()
        status = daemon.status()
        assert (status["NSpid"][-1], status["Uid"][0]) == ("1", str(USER))
        assert daemon.execute(*check).returncode == 0
        daemon.execute("firmlog", "create", "events")
        assert daemon.execute("firmlog", "append", "events", "kept").stdout == "1\n"
        assert daemon.stop() == 0
        assert daemon.output().endswith(" stopped\n")
        assert "warn" not in daemon.output()
    with Container(image, check, mounts=volume) as alone:
        assert alone.finish()[0] == 1
    with Container(image, mounts=volume) as daemon:
        daemon.await_ready()
        assert daemon.execute("firmlog", "read", "events").stdout == "kept\n"


def test_it_is_closed_to_the_network_until_told_twice(image, volume, network):
    place = network.attach("daemon")
    with Container(image, mounts=volume, environment=SMALL, network=place) as daemon:
        daemon.await_ready()
        for port in 7420, 7421:
            dial = f"exec 3<>/dev/tcp/{network.addresses['daemon']}/{port}"
            assert "refused" in run(*network.on_hub("bash", "-c", dial)).stderr
    listen = {"FIRMLOGD_LISTEN": "0.0.0.0:7420"}
    with Container(image, mounts=volume, environment=listen, network=place) as daemon:
        code, said = daemon.finish()
        assert code == 2
        assert "--insecure" in said


def test_the_manuals_command_gives_a_working_daemon(image, volume, network):
    manual = (ROOT / "docs/containers.md").read_text().replace("\\\n", "")
    words = shlex.split(re.findall(r"docker run .*", manual)[0])
    options = list(itertools.pairwise(words))
    assert [value for flag, value in options if flag == "-p"] == ["127.0.0.1:7420:7420"]
    settings = dict(value.split("=") for flag, value in options if flag == "-e")
    place = network.attach("daemon")
    with Container(image, mounts=volume, environment=settings | SMALL, network=place) as daemon:
        daemon.await_ready()
        server = f"--server={network.addresses['daemon']}:7420"
        code, said = firmlog(image, server, "create", "events", network=network.attach("client"))
        assert code == 0, said


def test_a_ring_client_in_another_container_needs_only_the_socket(image, volume, directory):
    shared = {"/run/firmlog": directory / "run"}
    shared["/run/firmlog"].mkdir()
    os.chown(shared["/run/firmlog"], USER, USER)
    settings = {"FIRMLOGD_SOCKET": "/run/firmlog/firmlog.sock", "FIRMLOGD_SOCKET_GROUP": str(USER)}
    with Container(image, mounts=volume | shared, environment=SMALL | settings) as daemon:
        daemon.await_ready()
        assert daemon.execute("firmlogd", "--check-health").returncode == 0
        daemon.execute("firmlog", "create", "events")
        append = "--server=ring:", "append", "events", "over the ring"
        assert firmlog(image, *append, mounts=shared) == (0, "1\n")
        stranger = {"uid": 1000, "gid": 1000, "additionalGids": []}
        assert firmlog(image, *append, mounts=shared, user=stranger)[0] != 0
        member = stranger | {"additionalGids": [USER]}
        assert firmlog(image, *append, mounts=shared, user=member) == (0, "2\n")
        assert daemon.execute("firmlog", "read", "events").stdout == "over the ring\n" * 2


def test_a_member_that_takes_no_appends_is_unhealthy(image, volume):
    group = {"FIRMLOGD_GROUP": "g", "FIRMLOGD_MEMBER": "a", "FIRMLOGD_ETCD": "127.0.0.1:2379"}
    with Container(image, mounts=volume, environment=SMALL | group) as daemon:
        daemon.await_ready()
        eventually(lambda: "etcd" in daemon.output())
        assert daemon.execute("firmlogd", "--check-health").returncode == 1
        assert daemon.stop() == 0


@pytest.mark.parametrize(
    ("limit", "spin", "cpus_and_spin"),
    [(0.5, "", ["1", "0"]), (0.5, "50us", ["1", "50us"]), (2, "", ["2", "200us"])],
)
def test_it_goes_by_the_cgroups_limit(image, volume, limit, spin, cpus_and_spin):
    if limit > len(os.sched_getaffinity(0)):
        pytest.skip("the host has too few CPUs")
    check = ["firmlogd", "--check-config"]
    settings = {"FIRMLOGD_SPIN": spin}
    with Container(image, check, mounts=volume, environment=settings, cpus=limit) as daemon:
        assert re.findall(r"(?m)^(?:cpus|spin) +(.*)", daemon.finish()[1]) == cpus_and_spin
