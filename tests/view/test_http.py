"""The HTTP server, fed by hand, and the live page that it serves."""

import json
import socket
import threading
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from shoal.connectors import http
from shoal.connectors.http import HttpServer
from shoal.errors import ShoalError
from shoal.report import lookup, pulse, timeline
from shoal.report.sink import TimelineSink
from shoal.stream.metrics import Metrics
from shoal.stream.protocols import Snapshot
from tests.view.pages import HOSTILE, rows, tiles
from tests.view.runs import START, drifting, update


@pytest.fixture
def daemon(monkeypatch):
    monkeypatch.setattr(pulse, "EVERY_SECONDS", 0.1)
    metrics, sink, problems = Metrics(), TimelineSink(), {}

    def feed(time, step, key=None):
        for each in (metrics, sink):
            each.write(Snapshot(time, step, step.changed, key=key))

    def get(target, method="GET", **headers):
        connection = HTTPConnection("127.0.0.1", server.port, timeout=60)
        connection.request(method, target, headers=headers)
        with connection.getresponse() as answer:
            body, is_json = answer.read(), answer.getheader("Content-Type") == "application/json"
            return answer.status, json.loads(body) if is_json and body else body.decode()

    checks = [lambda name=name: problems.get(name) for name in ("ready", "alive")]
    with HttpServer("127.0.0.1", 0, metrics.registry, sink, *checks) as server:
        yield SimpleNamespace(
            feed=feed, get=get, problems=problems, server=server, sink=sink, metrics=metrics
        )


def test_health_readiness_and_metrics(daemon):
    assert daemon.get("/healthz") == daemon.get("/readyz") == (200, {"ok": True})
    daemon.problems["ready"] = "the broker is down"
    assert daemon.get("/readyz") == (503, {"ok": False, "reason": "the broker is down"})
    assert daemon.get("/healthz", "HEAD") == (200, "")
    daemon.problems["alive"] = "stuck"
    assert daemon.get("/healthz")[0] == 503
    daemon.feed(0, update(edges=7))
    assert "\nshoal_edges_total 7.0\n" in daemon.get("/metrics")[1]


def test_look_ups(daemon):
    assert daemon.get("/nodes/a") == (404, {"error": "no snapshot has closed yet"})
    daemon.feed(20, update({"a": 4, "b": 4, "c": 4, "d": -1, "e": 9}))
    daemon.feed(40, update({"a": 9, "d": 9}, forgotten=["c"]))
    stays = [{"time": t, "community": c, "confidence": 0.75} for t, c in [(20, 4), (40, 9)]]
    answer = {"node": "a", "community": 9, "confidence": 0.75, "since": 40, "history": stays}
    assert daemon.get("/nodes/a") == daemon.get("/nodes?id=a") == (200, answer)
    assert daemon.get("/communities/9")[1] == {"community": 9, "size": 3, "nodes": ["a", "d", "e"]}
    assert daemon.get("/communities/9?offset=1&limit=1")[1]["nodes"] == ["d"]
    sizes = [{"community": 9, "size": 3}, {"community": 4, "size": 1}]
    assert daemon.get("/communities")[1] == {"nodes": 4, "count": 2, "communities": sizes}
    for target in ["/nodes/c", "/nodes/", "/nodes", "/communities/5", "/other", "/nodes/a?key=k"]:
        assert daemon.get(target)[0] == 404
    for target in ["/x", "/-1", "/" + "9" * 5000, "/9?limit=100001", "?offset=%C2%B2"]:
        status, answer = daemon.get(f"/communities{target}")
        assert status == 400 and "whole number" in answer["error"]
    assert daemon.get("/nodes/a", "DELETE")[0] == 501


def test_any_name_can_be_looked_up(daemon):
    daemon.feed(0, update(dict.fromkeys([*HOSTILE, "a+b", ""], 1)))
    for name in [*HOSTILE, "a+b", ""]:
        for prefix in ("/nodes/", "/nodes?id="):
            assert daemon.get(prefix + quote(name, safe=""))[1]["node"] == name


def test_each_key_is_a_graph_of_its_own(daemon):
    daemon.feed(0, update({"a": 1}), key="north")
    daemon.sink.restore("south & co", update({"a": 2}).changed, 60)
    assert daemon.get("/graphs")[1] == {"graphs": ["north", "south & co"]}
    assert daemon.get("/nodes/a?key=north")[1]["community"] == 1
    assert daemon.get("/nodes/a?key=south+%26+co")[1]["community"] == 2
    assert daemon.get("/nodes/a")[0] == 400
    daemon.sink.drop("north")
    assert daemon.get("/nodes/a?key=north")[0] == 404


def test_a_graph_that_starts_afresh_loses_its_old_labels(daemon):
    daemon.feed(60, update({"a": 1}))
    daemon.feed(60, update({"b": 1}))
    assert daemon.get("/communities/1")[1]["nodes"] == ["b"]


def test_names_are_not_served_under_a_foreign_host_name(daemon):
    daemon.feed(0, update({"a": 1}))
    statuses = {
        host: daemon.get("/nodes/a", Host=host)[0]
        for host in ("localhost:9464", "[::1]:9464", "other.example", "127.0.0.1.example", "[")
    }
    assert list(statuses.values()) == [200, 200, 403, 403, 403]
    assert daemon.get("/metrics", Host="other.example")[0] == 200


def test_a_port_in_use_is_named(daemon):
    with pytest.raises(ShoalError, match=f"127.0.0.1:{daemon.server.port}.*http.port"):
        HttpServer("127.0.0.1", daemon.server.port, daemon.metrics.registry, daemon.sink)


def test_a_stuck_look_up_and_a_silent_client_hold_up_neither_stream_nor_probes(daemon, monkeypatch):
    entered, released, answers, find = threading.Event(), threading.Event(), [], lookup.node

    def stuck(*arguments):
        entered.set()
        released.wait(60)
        return find(*arguments)

    monkeypatch.setattr(lookup, "node", stuck)
    daemon.feed(0, update({"a": 1}))
    asking = threading.Thread(target=lambda: answers.append(daemon.get("/nodes/a")))
    asking.start()
    assert entered.wait(60)
    with socket.create_connection(("127.0.0.1", daemon.server.port)):
        daemon.feed(1, update({"a": 2}))
        assert daemon.get("/healthz")[0] == daemon.get("/metrics")[0] == 200
    assert not answers
    released.set()
    asking.join()
    assert answers[0][1]["community"] == 1 and daemon.get("/nodes/a")[1]["community"] == 2


def test_answers_are_whole_snapshots_while_the_stream_runs(daemon, monkeypatch):
    monkeypatch.setattr(timeline, "SPARE_MOVES", 64)
    run, done = drifting(200, 10**9, 4, moves=20, churn=5), threading.Event()
    daemon.feed(*next(run)[:2])

    def stream():
        while not done.is_set():
            daemon.feed(*next(run)[:2])

    streaming = threading.Thread(target=stream)
    streaming.start()
    try:
        for _ in range(25):
            assert daemon.get("/communities")[1]["nodes"] == 200
            live = daemon.get("/live.json")[1]["run"]
            assert live["totals"]["nodes"] == 200 and sum(live["counts"]) == len(live["when"])
    finally:
        done.set()
        streaming.join()


def test_the_live_page_follows_the_stream(daemon, visit):
    page = visit(daemon.server.url + "/")
    assert page.inner_text("#message") == "Waiting for the first snapshot."
    daemon.feed(START, update({"a": 0, HOSTILE[0]: 0}), key=HOSTILE[0])
    daemon.feed(START + 60, update({HOSTILE[0]: 1}), key=HOSTILE[0])
    daemon.feed(START, update({"z": 7}), key="other")
    daemon.metrics.registry._names_to_collectors["shoal_consumer_lag"].labels(0).set(1234)
    daemon.problems["ready"] = "the broker is down"
    page.wait_for_selector(".tile:has-text('1,234')")
    assert page.text_content("#status") == "not ready: the broker is down"
    assert (tiles(page)["nodes"], tiles(page)["records of lag"]) == (2, 1234)
    assert rows(page, "movers") == [[HOSTILE[0], "#0", "#1", "2023-11-14 22:15:00", "1"]]
    assert page.evaluate("Math.max(...throughput.data[0].y)") > 0
    page.select_option("#graphs", "other")
    page.wait_for_selector("#node:has-text('z joined #7')")
    assert page.evaluate("window.hit") is None


def test_a_large_graph_is_sampled_but_every_node_can_be_found(daemon, visit, monkeypatch):
    monkeypatch.setattr(http, "MOST_LIVE_MOVES", 500)
    names = [f"node {number}" for number in range(4000)]
    daemon.feed(START, update(dict.fromkeys(names, 3)))
    unsampled = min(set(names) - set(daemon.get("/live.json")[1]["run"]["names"]))
    page = visit(daemon.server.url + "/")
    assert "one node in 8" in page.text_content("#alluvial-note") and tiles(page)["nodes"] == 4000
    page.fill("#search", unsampled)
    page.wait_for_selector(f"#node:has-text('{unsampled} joined #3')")


def test_throughput_is_steady_between_windows_and_falls_to_zero_after_them():
    rises = [(0, 0), (20, 600), (40, 1200)]
    assert [pulse.rate(rises, now) for now in (40, 59, 81)] == [30, 30, 0]
    assert pulse.rate(rises[:1], 0) == 0
