"""The dashboard and the alerts, run by a real Prometheus that scrapes a real daemon."""

import json
import math
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.error import URLError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

from tests.support import require

DEPLOY = Path(__file__).parents[2] / "deploy"
PANELS = json.loads((DEPLOY / "grafana" / "dashboard.json").read_text())["panels"]
QUERIES = [(panel["title"], target["expr"]) for panel in PANELS for target in panel["targets"]]
RULES = yaml.safe_load((DEPLOY / "prometheus" / "alerts.yml").read_text())["groups"][0]["rules"]
NODES = 200
# Long enough to compile every kernel on a busy machine.
PATIENCE = 300


def get(port, path):
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}") as answer:
        return answer.read().decode()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    require(shutil.which("prometheus"), "prometheus is not on PATH")
    folder, daemon, prometheus = tmp_path_factory.mktemp("monitoring"), free_port(), free_port()
    config = {
        "source": {"type": "simulator", "nodes": NODES, "k": 4, "degree": 8},
        "window": {"size": "100ms"},
        "sink": {"type": "none"},
        "checkpoint": {"every": "1s"},
        "http": {"port": daemon},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    scraping = (DEPLOY / "prometheus" / "prometheus.yml").read_text()
    scraping = scraping.replace("shoal:9464", f"127.0.0.1:{daemon}").replace("15s", "500ms")
    (folder / "prometheus.yml").write_text(scraping)
    shutil.copy(DEPLOY / "prometheus" / "alerts.yml", folder)
    commands = [
        [sys.executable, "-m", "shoal", "run"],
        ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        + [f"--web.listen-address=127.0.0.1:{prometheus}", "--log.level=warn"],
    ]

    def api(path, **query):
        return json.loads(get(prometheus, f"/api/v1/{path}?{urlencode(query)}"))["data"]

    def values(expression):
        filled = expression.replace("$instance", ".*").replace("$__rate_interval", "1m")
        return [float(series["value"][1]) for series in api("query", query=filled)["result"]]

    def is_warm():
        with suppress(URLError, ConnectionError):
            return values(
                "increase(shoal_snapshots_total[1m]) > 20 and shoal_checkpoints_total > 0"
            )

    with ExitStack() as running:
        processes = []
        for command in commands:
            processes.append(running.enter_context(subprocess.Popen(command, cwd=folder)))
            running.callback(processes[-1].kill)
        deadline = time.monotonic() + PATIENCE
        while not is_warm():
            assert time.monotonic() < deadline and all(p.poll() is None for p in processes)
            time.sleep(0.25)
        yield SimpleNamespace(api=api, values=values, daemon=daemon)


def test_every_query_of_the_dashboard_gives_numbers(stack):
    answers = {}
    for title, expression in QUERIES:
        found = stack.values(expression)
        assert found and all(map(math.isfinite, found)), (title, expression)
        answers.setdefault(title, []).extend(found)
    assert (answers["Ready"], answers["Graphs"], answers["Nodes"]) == ([1], [1], [NODES])
    assert answers["Edges a second"][0] > 0
    inside, between = answers["Chance that an edge starts"]
    assert inside > 3 * between > 0


def test_every_metric_that_is_named_exists(stack):
    """A misspelt name gives an empty answer, which for an alert looks like health."""
    exposed = re.findall(r"^(?:# TYPE )?(\w+)", get(stack.daemon, "/metrics"), re.MULTILINE)
    expressions = [expression for _, expression in QUERIES] + [rule["expr"] for rule in RULES]
    named = set(re.findall(r"\b(?:shoal|process)_\w+", " ".join(expressions)))
    assert len(named) > 20 and named <= set(exposed)


def test_the_rules_run_and_a_healthy_daemon_fires_none(stack):
    rules = stack.api("rules")["groups"][0]["rules"]
    assert [rule["name"] for rule in rules] == [rule["alert"] for rule in RULES]
    assert {rule["health"] for rule in rules} == {"ok"}
    assert [rule["alert"] for rule in RULES if stack.values(rule["expr"])] == []


def test_the_daemon_serves_its_own_labels(stack):
    node = json.loads(get(stack.daemon, "/nodes/7"))
    assert "7" in json.loads(get(stack.daemon, f"/communities/{node['community']}"))["nodes"]
    live = json.loads(get(stack.daemon, "/live.json"))
    assert len(live["run"]["names"]) == NODES and live["not_ready"] is None
