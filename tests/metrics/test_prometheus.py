"""The files of deploy/, under the real Prometheus."""

import contextlib
import json
import math
import re
import subprocess
import time
import urllib.parse

import pytest

from harness import (
    PATIENCE_SECONDS,
    ROOT,
    background,
    eventually,
    fetch,
    reserved_address,
)

RULES = ROOT / "deploy/prometheus/alerts.yml"


def promtool(*arguments, stdin=""):
    subprocess.run(
        ["promtool", *arguments], input=stdin, text=True, timeout=PATIENCE_SECONDS, check=True
    )


@contextlib.contextmanager
def prometheus(directory, rules, targets):
    """Calls the API of a Prometheus that runs the shipped configuration, only faster."""
    config = RULES.with_name("prometheus.yml").read_text()
    assert "127.0.0.1:7421" in config
    config = config.replace("127.0.0.1:7421", '", "'.join(targets)).replace("15s", "500ms")
    (directory / "prometheus.yml").write_text(config)
    (directory / rules.name).symlink_to(rules)

    with reserved_address() as address:

        def call(path, **parameters):
            url = f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
            return json.loads(fetch(url))["data"]

        def has_scraped():
            time.sleep(0.1)
            try:
                return call("query", query="sum_over_time(up[1m]) >= 2")["result"]
            except OSError:
                assert process.poll() is None
                return False

        with background(
            "prometheus",
            f"--config.file={directory}/prometheus.yml",
            f"--storage.tsdb.path={directory}/data",
            f"--web.listen-address={address}",
        ) as process:
            eventually(has_scraped)
            yield call


@pytest.fixture(scope="module")
def ask(loaded, tmp_path_factory):
    with prometheus(tmp_path_factory.mktemp("prometheus"), RULES, [loaded.metrics]) as call:
        yield call


def test_promtool_passes_the_metrics(loaded):
    promtool("check", "metrics", stdin=loaded.text())


@pytest.mark.parametrize("rules", sorted(RULES.parent.glob("*alerts.yml")))
def test_each_alert_fires_when_it_should(rules):
    tests = ROOT / f"tests/metrics/{rules.stem.replace('-', '_')}_test.yml"
    promtool("test", "rules", tests)
    tested = re.findall(r"- name: (\w+)", tests.read_text())
    assert tested == re.findall(r"alert: (\w+)", rules.read_text())


def test_each_dashboard_query_returns_data(loaded, ask):
    loaded.run("grpc", "append", "orders", "late", "--expect-next=1")
    eventually(lambda: ask("query", query="firmlog_append_refusals_total > 0")["result"])

    dashboard = json.loads((ROOT / "deploy/grafana/firmlog.json").read_text())
    variable = dashboard["templating"]["list"][1]["query"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable).groups()
    (instance,) = ask(f"label/{label}/values", **{"match[]": metric})
    targets = [target for panel in dashboard["panels"] for target in panel.get("targets", [])]
    assert targets
    for target in targets:
        query = target["expr"].replace("$instance", instance).replace("$__rate_interval", "1m")
        result = ask("query", query=query)["result"]
        assert result, query
        for series in result:
            assert math.isfinite(float(series["value"][1])), query
            assert {*re.findall(r"{{(\w+)}}", target["legendFormat"])} <= {*series["metric"]}, query


def test_the_alerts_watch_series_that_exist(ask):
    (group,) = ask("rules")["groups"]
    for rule in group["rules"]:
        selectors = re.findall(r"\b(?:up|firmlog_\w+|process_\w+)(?:{.*?})?", rule["query"])
        assert selectors, rule["name"]
        for selector in selectors:
            assert ask("query", query=selector)["result"], selector

    # Under this load, an emulated medium is all that is wrong for certain.
    eventually(lambda: ask("query", query='ALERTS{alertname="FirmlogNotPowerSafe"}')["result"])
    assert not ask("query", query='ALERTS{severity="critical", alertstate="firing"}')["result"]
