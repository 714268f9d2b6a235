"""A group's metrics, dashboard and alerts, on the group that scripts/cluster starts."""

import contextlib
import json
import os
import re
import socket
import subprocess

import pytest

from harness import BUILD, PATIENCE_SECONDS, ROOT, eventually, fetch
from test_prometheus import prometheus, promtool
from watched import probe

RULES = ROOT / "deploy/prometheus/replication-alerts.yml"


def free_ports(count):
    """Returns the first of a run of them, below those that the kernel hands out."""
    for first in range(20_000 + os.getpid() % 500 * count, 32_000, count):
        with contextlib.suppress(OSError), contextlib.ExitStack() as held:
            for port in range(first, first + count):
                held.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return first
    raise AssertionError("no free ports")


@pytest.fixture(scope="module")
def members(tmp_path_factory):
    """The addresses of their metrics."""
    port = free_ports(11)
    settings = {
        "FIRMLOG_CLUSTER_DIR": str(tmp_path_factory.mktemp("group")),
        "FIRMLOG_CLUSTER_PORT": str(port),
        "FIRMLOG_BIN": str(BUILD / "bin"),
    }
    command = [ROOT / "scripts/cluster", "--journal-size=16MiB", "--failover-timeout=5s"]
    with subprocess.Popen(
        command, env=os.environ | settings, stderr=subprocess.PIPE, text=True
    ) as script:
        try:
            assert any("The group is running" in line for line in script.stderr)
            yield [f"127.0.0.1:{port + 6 + i}" for i in range(3)]
        finally:
            script.terminate()
            assert script.wait(PATIENCE_SECONDS) == 0
    for stopped in port, port + 9:
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", stopped))


def test_the_manual_lists_every_metric_and_alert(members):
    text = fetch(f"http://{members[0]}/metrics")
    promtool("check", "metrics", stdin=text)
    assert 'firmlog_replica_in_sync_members{group="local",member="a"} 3' in text
    assert 'firmlog_replica_elections_won_total{group="local",member="a"} 1' in text
    manual = (ROOT / "docs/replication.md").read_text()
    listed = re.findall(r"^\| `(firmlog_\w+)", manual, re.MULTILINE)
    assert {*listed} == {*re.findall(r"# TYPE (firmlog_replica_\w+)", text)}
    alerts = re.findall(r"alert: (\w+)", RULES.read_text())
    assert re.findall(r"^\| `(Firmlog\w+)", manual, re.MULTILINE) == alerts


def test_the_probes_find_the_leader(members):
    eventually(lambda: all(probe(member, "in-sync")[0] == 200 for member in members))
    assert [probe(member, "leader") for member in members] == [
        (200, "leader: takes appends\n"),
        *[(503, "follower: sends appends to the leader\n")] * 2,
    ]
    assert 'refusing_appends{reason="not_leader"} 1' in fetch(f"http://{members[1]}/metrics")


def test_the_dashboard_and_the_alerts_use_series_that_exist(members, tmp_path):
    dashboard = json.loads((ROOT / "deploy/grafana/replication.json").read_text())
    queries = [
        target["expr"].replace("$group", "local").replace("$__rate_interval", "1m")
        for panel in dashboard["panels"]
        for target in panel["targets"]
    ]
    with prometheus(tmp_path, RULES, members) as ask:
        eventually(lambda: len(ask("query", query="sum_over_time(up[1m]) >= 2")["result"]) == 3)
        (group,) = ask("rules")["groups"]
        for rule in group["rules"]:
            queries += re.findall(r"firmlog_\w+", rule["query"])
        for query in queries:
            assert ask("query", query=query)["result"], query
        assert not ask("query", query='ALERTS{severity="critical"}')["result"]
