"""The alert rules and the dashboard of deploy/monitoring, under a real Prometheus."""

import json
import re
import urllib.parse
from pathlib import Path

import yaml

from rig import needs
from rig.apilb import ROOT, http_request
from rig.client import get
from rig.process import Process, run
from rig.wait import wait_until

ALERTS = ROOT / "deploy/monitoring/alerts.yaml"
CASES = Path(__file__).with_name("alert_cases.yaml")
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
DASHBOARD = json.loads((ROOT / "deploy/monitoring/dashboard.json").read_text())


def test_each_alert_fires_when_it_should_and_is_documented():
    needs.require("promtool")
    run("promtool", "test", "rules", CASES)
    alerts = {rule["alert"] for rule in RULES}
    for file in (CASES, ROOT / "docs/monitoring.md"):
        assert set(re.findall(r"Apilb\w+", file.read_text())) == alerts


def query(expression):
    """The series that it gives, and none while Prometheus is starting."""
    try:
        response = http_request("127.0.0.1:9090", "GET",
                                "/api/v1/query?query=" + urllib.parse.quote(expression))
    except ConnectionError:
        return []
    assert response.status in (200, 503), response.body
    return response.json()["data"]["result"] if response.status == 200 else []


def selectors(expression):
    """One for each metric that it names, and for each alternative of a label's value."""
    for name, labels in re.findall(r"\b(apilb_\w+|up)(\{[^}]*\})?", expression):
        choice = re.search(r'=~"([\w|]+)"', labels)
        for value in choice[1].split("|") if choice else [None]:
            yield name + (labels.replace(choice[1], value) if choice else labels)


def test_queries_find_the_series_of_a_real_apilb(namespace, stand_ins, start_apilb, own, tmp_path):
    needs.require("prometheus")
    # A backend that passes its probes but resets clients gives the failover panel its data.
    stand_ins[0].set(reset_clients=True)
    apilb = start_apilb("--admin-listen=127.0.0.1:9643", f"--state-file={tmp_path}/state.json",
                        backends=stand_ins)
    (tmp_path / "prometheus.yaml").write_text(json.dumps({"scrape_configs": [
        {"job_name": "apilb", "scrape_interval": "1s",
         "static_configs": [{"targets": ["127.0.0.1:9643"]}]}]}))
    own(Process(["prometheus", f"--config.file={tmp_path}/prometheus.yaml",
                 f"--storage.tsdb.path={tmp_path}/data", "--web.listen-address=127.0.0.1:9090"]))

    def series_of(expression):
        return wait_until(lambda: get(apilb.address) and query(expression), expression, timeout=60)

    for rule in RULES:
        found = [series_of(selector) for selector in selectors(rule["expr"])]
        assert found, rule
    for panel in DASHBOARD["panels"]:
        for target in panel["targets"]:
            series = series_of(
                target["expr"].replace("$instance", ".+").replace("$__rate_interval", "1m"))
            in_legend = set(re.findall(r"\{\{(\w+)\}\}", target.get("legendFormat", "")))
            assert set(series[0]["metric"]) == in_legend, panel["title"]
    metric, label = re.findall(r"\w+", DASHBOARD["templating"]["list"][1]["query"])[1:]
    assert label in series_of(metric)[0]["metric"]
