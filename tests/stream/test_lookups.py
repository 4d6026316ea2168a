"""Look-ups, against what the tracker itself says."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, product
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from shoal import Tracker
from shoal.daemon import desk, lookups
from shoal.stream.protocols import Snapshot

LEFT, RIGHT = ["a/b?c=<d> é", *"bcdefgh"], [4, 8, 15, 16, 23, 42]
CLIQUES = [*combinations(LEFT, 2), *combinations(RIGHT, 2)]


class Shop:
    def __init__(self):
        self.desk = desk.Desk()
        self.lookups = lookups.Lookups(self.desk, lambda *asked: {"history": asked}, "main")

    def add(self, edges, key=None, **settings):
        tracker, recent = Tracker(**settings), lookups.RecentEvents()
        for t in range(6):
            update = tracker.update(edges)
            recent.write(Snapshot(20 * t, update, update.changed, key=key))
        graphs = {key: SimpleNamespace(tracker=tracker, last=5)}
        self.lookups.holdings[len(self.lookups.holdings)] = lookups.Holding(graphs, recent)
        return tracker

    def get(self, target):
        path, _, query = target.partition("?")
        with ThreadPoolExecutor(1) as pool:
            asking = pool.submit(self.lookups.reply, path, query)
            while not asking.done():
                self.desk.serve(idle=0.001)
        status, _, body = asking.result()
        return status, json.loads(body)


@pytest.fixture
def shop():
    return Shop()


def test_nodes(shop):
    assert shop.get("/nodes/b")[0] == 503
    tracker = shop.add(CLIQUES)
    now = tracker.partition()
    truth = {
        str(node): {"node": str(node), "community": label, "confidence": round(confidence, 4)}
        for node, label, confidence in zip(
            now.nodes, now.labels, now.confidence.tolist(), strict=True
        )
    }
    for name, entry in truth.items():
        answer = 200, entry | {"history": [None, name, None, "main"]}
        assert (
            shop.get(f"/nodes/{quote(name, '')}") == shop.get(f"/nodes?id={quote(name)}") == answer
        )
    status, many = shop.get("/nodes?id=4&id=8&id=nobody&id=04&id=b&id=4")
    assert many == {"nodes": [truth[name] for name in "48b"], "unknown": ["nobody", "04"]}
    for target in ["/nodes/z", "/nodes/", "/nodes", "/communities/99", "/nodes/b?key=k"]:
        assert shop.get(target)[0] == 404
    for query in ["level=top", "level=0&level=1", "side=left", "side=source"]:
        assert shop.get(f"/nodes/b?{query}")[0] == 400


def test_communities_and_events(shop):
    labels = shop.add(CLIQUES).partition().to_dict()
    listed = shop.get("/communities")[1]
    assert (listed["nodes"], listed["count"]) == (14, 2)
    sizes = [(each["community"], each["size"]) for each in listed["communities"]]
    assert sizes == [(labels["b"], 8), (labels[4], 6)]
    members = shop.get(f"/communities/{labels['b']}")[1]["nodes"]
    assert set(members) == set(LEFT)
    assert shop.get(f"/communities/{labels['b']}?offset=1&limit=2")[1]["nodes"] == members[1:3]
    for target in ["/x", "/-1", "/" + "9" * 5000, "?limit=100001", "?offset=%C2%B2"]:
        status, answer = shop.get(f"/communities{target}")
        assert status == 400 and "whole number" in answer["error"]
    events = shop.get("/events")[1]["events"]
    assert {label for event in events for label in event["after"]} >= set(labels.values())
    assert all(event["member_count"] == len(event["members"]) for event in events)
    assert (
        shop.get("/events?since=1000")[1]
        == shop.get("/events?kind=death")[1]
        == {"count": 0, "events": []}
    )
    assert shop.get("/events?since=soon")[0] == 400


def test_keys_and_sides(shop):
    shop.add(CLIQUES, "paris")
    shop.add(list(product(range(4), range(2, 6))), "rome", bipartite=True)
    assert shop.get("/graphs")[1] == {"graphs": ["paris", "rome"]}
    assert shop.get("/nodes/4")[0] == shop.get("/nodes/3?key=rome")[0] == 400
    assert shop.get("/nodes/3?key=rome&side=target")[1]["side"] == "target"
    assert shop.get("/nodes/0?key=rome")[1]["side"] == "source"
    found = shop.get("/nodes?key=rome&id=3&id=5")[1]["nodes"]
    assert sorted((n["node"], n["side"]) for n in found) == [
        ("3", "source"),
        ("3", "target"),
        ("5", "target"),
    ]


def test_a_busy_stream_says_so_and_later_skips_the_call(shop, monkeypatch):
    monkeypatch.setattr(desk, "PATIENCE_SECONDS", 0.01)
    assert shop.lookups.reply("/graphs", "")[0] == 503
    calls = []
    with pytest.raises(TimeoutError):
        shop.desk.ask(lambda: calls.append(1))
    shop.desk.serve()
    assert not calls


SLOW_HANDLER = """
import signal, time
from shoal.daemon.desk import Desk

signal.signal(signal.SIGALRM, lambda *_: time.sleep(0.3))
signal.setitimer(signal.ITIMER_REAL, 0.1)
Desk().serve(idle=0.2)
"""


def test_an_idle_desk_returns_after_a_signal_whose_handler_outlasts_its_wait():
    subprocess.run([sys.executable, "-c", SLOW_HANDLER], check=True, timeout=120)
