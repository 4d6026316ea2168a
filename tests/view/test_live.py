"""The live page in Chromium, against a `Live` that is fed by hand, paused and restarted."""

import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import combinations
from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry, Gauge

from shoal import Tracker
from shoal.report import live, pulse
from shoal.report.live import Live
from shoal.state import checkpoint
from shoal.stream.protocols import Rejected, Snapshot
from tests.view.pages import HOSTILE, rows, spots, text, tiles, traces, written, zoom
from tests.view.runs import START, WINDOW, drifting, update

FIGURES = ("edges_total", "bad_records_total", "waiting_edges", "consumer_lag")


class Daemon:
    """Does with a `Live` what the daemon does. Clearing `running` pauses it; `down` stops it."""

    def __init__(self):
        self.running, self.lock = threading.Event(), threading.Lock()
        self.running.set()
        self.start()

    def start(self, position=None, graphs=None):
        with self.lock:
            registry = CollectorRegistry()
            self.gauges = {n: Gauge(f"shoal_{n}", "", ["x"], registry=registry) for n in FIGURES}
            self.live = Live(registry, lambda: self.problem, ask=self.ask)
            self.problem, self.down = None, False
            self.sink = self.live.sink(0)
            self.sink.open(position)
            rules = SimpleNamespace(start=lambda number: START + number * WINDOW)
            self.loops = {0: SimpleNamespace(graphs=graphs or {}, rules=rules)}
            self.live.turn(self.loops)

    def ask(self, call):
        with self.lock:
            return call()

    def restart(self):
        checkpoint.write(file := io.BytesIO(), {"sink": self.sink.position()}, None, "")
        self.start(checkpoint.read(file, "it", None)["sink"])

    def feed(self, window, step, key=None, tracker=None):
        with self.lock:
            time = START + window * WINDOW
            self.sink.write(Snapshot(time, step, step.changed, key=key, tracker=tracker))

    def measure(self, **figures):
        for name, value in figures.items():
            self.gauges[name].labels("").set(value)

    def turn(self):
        with self.lock:
            self.live.tick()
            self.live.turn(self.loops)

    def get(self, path, query=""):
        return json.loads(self.live.reply(path, query)[2])


@pytest.fixture
def daemon(monkeypatch):
    monkeypatch.setattr(pulse, "EVERY_SECONDS", 0.2)
    daemon = Daemon()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            daemon.running.wait()
            if not daemon.down:
                status, kind, body = daemon.live.reply(*self.path.partition("?")[::2])
                self.send_response(status)
                self.send_header("Content-Type", kind)
                self.end_headers()
                self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.service_actions, daemon.url = daemon.turn, f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield daemon
        daemon.running.set()
        server.shutdown()


def wait(page, part, words):
    page.locator(f"#{part}").filter(has_text=words).wait_for()


def test_the_page_follows_the_stream_and_leaves_focus_selection_and_lanes_alone(daemon, visit):
    page = visit(daemon.url)
    assert "no snapshot has closed" in text(page, "message")
    daemon.feed(0, update({i: i % 4 for i in range(40)} | {HOSTILE[0]: 0}))
    daemon.feed(1, update({HOSTILE[0]: 1}))
    wait(page, "movers-count", "1 node")
    assert rows(page, "movers") == [[HOSTILE[0], "#0", "#1", written(START + WINDOW), "1"]]

    def lanes():
        bars = [bar for bar in traces(page, "alluvial") if bar.get("meta") is not None]
        return [bar["meta"] for bar in sorted(bars, key=lambda bar: bar["base"][-1])]

    before = lanes()
    page.focus("#movers .name")
    page.evaluate("getSelection().selectAllChildren(document.querySelector('#movers time'))")
    daemon.feed(2, update({0: 3, 4: 3, 8: 3, 1: 2, 5: 2}))
    wait(page, "movers-count", "6 nodes")
    assert page.evaluate("document.activeElement.textContent") == HOSTILE[0]
    assert page.evaluate("String(getSelection())") == written(START + WINDOW)
    assert lanes() == before and page.evaluate("window.hit") is None


@pytest.mark.slow
def test_a_graph_and_its_history_outlast_an_outage_and_a_restart(daemon, visit):
    for window in range(10):
        daemon.feed(window, update({"a": 1}), key="north")
        daemon.feed(window, update({"z": 7 + (window >= 3)}), key="south & co")
    page = visit(daemon.url)
    page.select_option("#graphs", "south & co")
    wait(page, "node", "z joined #8")
    zoom(page, START + 2 * WINDOW, START + 5 * WINDOW)
    daemon.problem, daemon.loops = "the broker is down", {}
    wait(page, "status", "not ready: the broker is down")
    assert daemon.live.history("south & co", "z")["since"] == START + 3 * WINDOW

    daemon.restart()
    page.reload()
    wait(page, "node", f"z joined #8 at {written(START + 3 * WINDOW)}")
    assert (page.input_value("#graphs"), tiles(page)["snapshots"]) == ("south & co", 4)

    daemon.loops = {}
    wait(page, "status", "moved to another worker; this is how it last stood")
    assert page.input_value("#graphs") == "south & co"


def test_a_graph_that_ends_is_let_go(daemon):
    daemon.feed(0, update({"a": 1}), key="north")
    daemon.feed(1, update(forgotten=["a"]), key="north")
    assert not daemon.sink.position()
    assert "may have ended" in daemon.get("/live.json", "key=north")["missing"]


@pytest.mark.slow
def test_silence_is_plain_wherever_one_has_scrolled_and_no_graph_stands_for_another(daemon, visit):
    daemon.feed(0, update({"a": 1}), key="north")
    daemon.feed(0, update({"z": 7}), key="south")
    page = visit(daemon.url)
    page.evaluate("scrollTo(0, 1500)")
    daemon.running.clear()
    wait(page, "status", "does not answer: this is how things stood")
    assert 0 < page.locator("#status").bounding_box()["y"] < 900
    daemon.running.set()
    page.wait_for_selector("#status:text-is('ready')")
    daemon.feed(1, update({"a": 2}), key="north")
    wait(page, "node", "a joined #2")
    daemon.down = True
    page.select_option("#graphs", "south")
    wait(page, "status", "does not answer")
    assert page.is_hidden("#run") and page.is_hidden("#tiles")
    daemon.down = False
    wait(page, "node", "z joined #7")


@pytest.mark.slow
def test_the_cause_is_named_when_records_do_not_arrive(daemon, visit):
    daemon.turn()
    page = visit(daemon.url)
    wait(page, "lag-note", "not known")
    daemon.sink.reject(Rejected(0, 0, "no field 'source'", b"{}"))
    daemon.measure(bad_records_total=12)
    wait(page, "status", "every record was rejected (12); the last: no field 'source'")
    daemon.measure(consumer_lag=30_000, waiting_edges=500)
    wait(
        page, "status", "30,000 records wait to be read; edges wait for their window to close (500)"
    )
    assert page.get_attribute("#status", "class") == "warning"


@pytest.mark.slow
def test_a_checkpoint_without_history_gives_labels_but_no_false_times(daemon, visit):
    """Format 1 is such a one. The map and the evidence come from its tracker."""
    tracker, edges = Tracker(), [*combinations("abcdefgh", 2), *combinations("stuvwxyz", 2)]
    for _ in range(10):
        tracker.update([*edges, ("a", "z")])
    daemon.start(None, {None: SimpleNamespace(tracker=tracker, last=9)})
    assert daemon.live.history(None, "a")["or_earlier"]
    page = visit(f"{daemon.url}#from={START}&to={START + WINDOW}&node=a")
    assert "lies outside what is held" in text(page, "period-note")
    assert "since before this history begins" in text(page, "node")
    assert rows(page, "members")[0][1] == f"by {written(START + 9 * WINDOW)}:00"
    page.wait_for_selector("#map line", state="attached")
    wait(page, "communities", "Most central")
    wait(page, "opposing", "Nats")
    assert [row[0] for row in rows(page, "opposing")] == ["z"]
    assert {row[0] for row in rows(page, "supporting")} < set("bcdefgh")
    page.click(f"#map .spot[data-key='{tracker.partition().to_dict()['z']}']")
    assert set(spots(page)) == set("stuvwxyz")


@pytest.mark.slow
def test_a_large_graph_is_sampled_but_every_node_can_be_found(daemon, visit, monkeypatch):
    monkeypatch.setattr(live, "MOST_MOVES", 500)
    names = [f"node {number}" for number in range(4000)]
    daemon.feed(0, update(dict.fromkeys(names, 3)))
    unsampled = min(set(names) - set(daemon.get("/live.json")["run"]["names"]))
    page = visit(daemon.url)
    assert tiles(page)["nodes"] == 4000
    for panel in ("alluvial-note", "map-note", "sizes-note", "communities", "members", "movers"):
        assert "one node in 8" in text(page, panel)
    page.fill("#search", unsampled)
    wait(page, "node", f"{unsampled} joined #3")


def test_answers_are_whole_snapshots_while_the_stream_runs(daemon):
    run, done = enumerate(drifting(200, 10**9, 4, moves=20, churn=5)), threading.Event()

    def stream():
        for window, (_, step, *_) in run:
            daemon.feed(window, step)
            if done.is_set():
                return

    daemon.feed(0, next(run)[1][1])
    streaming = threading.Thread(target=stream)
    streaming.start()
    try:
        for _ in range(25):
            sent = daemon.get("/live.json")["run"]
            log = sent["logs"]["main"]
            assert log["nodes"] == 200 and sum(log["counts"]) == len(log["when"])
            assert len(log["counts"]) == len(sent["names"]) and log["times"][-1] <= sent["span"][1]
    finally:
        done.set()
        streaming.join()


def test_throughput_is_steady_between_windows_and_falls_to_zero_after_them():
    rises = [(0, 0), (20, 600), (40, 1200)]
    assert [pulse.rate(rises, now) for now in (40, 59, 81)] == [30, 30, 0]
    assert pulse.rate(rises[:1], 0) == 0
