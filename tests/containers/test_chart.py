"""What the chart renders."""

import json

import pytest
import yaml

from harness import ROOT
from pods import helm, render

GROUP = {"replicas": 3, "etcd": {"endpoints": ["e:2379"]}, "security": {"insecure": True}}
MONITORING = {"podMonitor": True, "rules": True, "dashboards": True, "labels": {"release": "p"}}


@pytest.mark.parametrize("values", [{}, GROUP | {"monitoring": MONITORING}])
def test_it_passes_the_linter(values):
    done = helm("lint", "--strict", values=values)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"replicas": 3}, "needs etcd.endpoints"),
        ({"replicas": 8}, "replicas"),
        (GROUP | {"replicas": 1}, "a group of one"),
        ({"security": {"tlsSecrets": "t"}}, "tlsSecrets"),
        ({"security": {"tlsSecret": "t"}}, "security.accessSecret"),
        ({"security": {"accessSecret": "a"}}, "security.tlsSecret"),
        (GROUP | {"security": {}}, "peerTlsSecret"),
        (GROUP | {"security": {"tlsSecret": "t", "accessSecret": "a"}}, "peerTlsSecret"),
    ],
)
def test_it_refuses_what_would_be_open_or_split(values, words):
    done = helm("template", values=values)
    assert done.returncode != 0
    assert words in done.stderr


def test_a_group_is_spread_and_loses_one_pod_at_a_time(version):
    objects = render(**GROUP, monitoring=MONITORING)
    members = objects["StatefulSet"]["spec"]
    pod = members["template"]
    (apart,) = next(iter(pod["spec"]["affinity"]["podAntiAffinity"].values()))
    for selector in (
        objects["Service"]["spec"]["selector"],
        objects["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"],
        objects["PodMonitor"]["spec"]["selector"]["matchLabels"],
        members["selector"]["matchLabels"],
        apart["labelSelector"]["matchLabels"],
    ):
        assert selector == pod["metadata"]["labels"]
    assert objects["PodDisruptionBudget"]["spec"]["maxUnavailable"] == 1
    assert objects["Service"]["metadata"]["name"] == members["serviceName"]
    assert objects["Service"]["spec"]["publishNotReadyAddresses"]
    assert members["podManagementPolicy"] == "Parallel"
    assert pod["spec"]["containers"][0]["image"] == f"firmlog:{version}"
    assert pod["metadata"]["labels"][objects["PodMonitor"]["spec"]["jobLabel"]] == "firmlog"


def test_what_yaml_reads_as_numbers_and_switches_stays_text():
    typed = {"a": True, "b": 20250101, "c": 1.5}
    objects = render(
        image={"tag": 20250101},
        podAnnotations=typed,
        nodeSelector=typed,
        monitoring={"rules": True, "labels": typed},
        settings={"PUBLIC_METRICS": True},
    )
    pod = objects["StatefulSet"]["spec"]["template"]
    text = {"a": "true", "b": "20250101", "c": "1.5"}
    assert pod["metadata"]["annotations"] == pod["spec"]["nodeSelector"] == text
    assert text.items() < objects["PrometheusRule"]["metadata"]["labels"].items()
    (container,) = pod["spec"]["containers"]
    assert container["image"] == "firmlog:20250101"
    public = [each for each in container["env"] if each["name"] == "FIRMLOGD_PUBLIC_METRICS"]
    assert [each["value"] for each in public] == ["true"]


def test_the_rules_and_dashboards_are_the_projects():
    objects = render(monitoring=MONITORING)
    files = sorted((ROOT / "deploy/prometheus").glob("*alerts.yml"))
    groups = [group for file in files for group in yaml.safe_load(file.read_text())["groups"]]
    assert objects["PrometheusRule"]["spec"]["groups"] == groups
    assert objects["PrometheusRule"]["metadata"]["labels"]["release"] == "p"
    shown = [json.loads(text) for text in objects["ConfigMap"]["data"].values()]
    own = [json.loads(file.read_text()) for file in sorted((ROOT / "deploy/grafana").iterdir())]
    assert shown == own
