"""The probes, and the limits that a daemon reports."""

import contextlib
import os
import re
import signal
import socket

from group import running_group
from harness import PATIENCE_SECONDS, eventually, paused, reserve_port
from threads import stuck
from watched import Watched, probe

PROBES = "healthz", "readyz", "in-sync", "leader"


def refusing(daemon):
    seen = daemon.scrape()
    return [n.split('"')[1] for n in seen if n.startswith("firmlog_refusing_appends") and seen[n]]


def test_a_healthy_daemon_passes_every_probe():
    with Watched() as daemon:
        for path in PROBES:
            assert probe(daemon.metrics, path) == (200, "single node: takes appends\n")
            assert probe(daemon.metrics, path + "?verbose", "HEAD") == (200, "")
        assert probe(daemon.metrics, "health")[0] == 404
        assert refusing(daemon) == []


def test_during_recovery_it_is_live_but_not_ready_and_survives_sighup():
    with Watched() as daemon:
        daemon.stop()
        # Opening a file waits for as long as another process has a lease on it.
        with daemon.leased("data/journal/control"):
            daemon.launch()
            eventually(lambda: "metrics at" in daemon.output())
            os.kill(daemon.pid, signal.SIGHUP)
            assert [probe(daemon.metrics, path) for path in PROBES] == [
                (code, "single node: starting\n") for code in (200, 503, 503, 503)
            ]
            assert refusing(daemon) == ["unavailable"]
        eventually(lambda: "reloading on SIGHUP" in daemon.output())
        assert probe(daemon.metrics, "readyz")[0] == 200


def test_a_member_without_a_store_is_live_but_not_ready():
    with reserve_port() as absent:
        etcd = f"--etcd=127.0.0.1:{absent.getsockname()[1]}"
        group = "--group=g", "--member=a", "--peer-listen=127.0.0.1:0"
        with Watched("emulated", etcd, *group) as daemon:
            assert [probe(daemon.metrics, path)[0] for path in PROBES] == [200, 503, 503, 503]
            assert "waits for a store" in probe(daemon.metrics, "readyz")[1]


def test_a_leader_without_its_followers_is_live_but_not_ready():
    with running_group("--metrics=127.0.0.1:0") as group:
        group.settle()
        (metrics,) = re.findall(r"metrics at http://(\S+)/", group.leader.output())
        eventually(lambda: probe(metrics, "leader")[0] == 200)
        for follower in group.followers:
            follower.kill()
        eventually(lambda: "too few members" in probe(metrics, "readyz")[1])
        assert [probe(metrics, path)[0] for path in PROBES] == [200, 503, 503, 503]
        assert 'refusing_appends{reason="too_few_replicas"} 1' in probe(metrics, "metrics")[1]


def test_an_evicted_follower_is_ready_before_it_is_in_sync():
    with running_group("--metrics=127.0.0.1:0", relayed=True) as group:
        group.settle()
        laggard = group.followers[0]
        for member in *group.members, laggard:
            (metrics,) = re.findall(r"metrics at http://(\S+)/", member.output())
            eventually(lambda metrics=metrics: probe(metrics, "in-sync")[0] == 200)
        relay = group.relays[group.members.index(laggard)]
        with laggard.paused():  # Until it is evicted, or it would stand for election.
            relay.cut(for_good=True)
            group.leader.cli("create", "events")
        eventually(lambda: "not in sync" in probe(metrics, "in-sync")[1])
        with paused(group.etcd):  # Without which it cannot be taken back.
            relay.cut()
            eventually(lambda: probe(metrics, "readyz")[0] == 200)
            expected = 503, "follower: sends appends to the leader; it is not in sync\n"
            assert probe(metrics, "in-sync") == expected
        eventually(lambda: probe(metrics, "in-sync")[0] == 200)


def test_a_stalled_sequencer_fails_every_probe_even_in_a_crowd_of_scrapes():
    with Watched() as daemon, contextlib.ExitStack() as stack:
        with stuck(daemon.pid, "sequencer"):
            host, port = daemon.metrics.split(":")
            for _ in range(40):
                scraper = socket.create_connection((host, int(port)), PATIENCE_SECONDS)
                stack.enter_context(scraper).sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
            eventually(lambda: probe(daemon.metrics, "healthz")[0] == 503)
            for path in PROBES:
                expected = 503, "single node: the sequencer makes no progress\n"
                assert probe(daemon.metrics, path) == expected
            assert refusing(daemon) == ["unavailable"]
        eventually(lambda: probe(daemon.metrics, "healthz")[0] == 200)


def test_each_limit_is_a_setting():
    limits = {"logs": 1, "keys": 7, "log_keys": 5, "producers": 30, "cursors": 2}
    flags = (f"--max-{kind.replace('_', '-')}={most}" for kind, most in limits.items())
    with Watched("emulated", *flags) as daemon:
        daemon.cli("create", "a")
        assert "the limit is 1" in daemon.run("grpc", "create", "b").stderr
        seen = daemon.scrape()
        assert {kind: seen[f'firmlog_objects_limit{{kind="{kind}"}}'] for kind in limits} == limits
