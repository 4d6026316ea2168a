"""The configuration, and the daemon without a broker."""

import csv
import re
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

import shoal
from scripts.rig import Daemon
from shoal.cli.main import cli
from shoal.daemon.config import parse
from shoal.daemon.schema import Config
from shoal.daemon.trackers import Trackers
from shoal.state.edges import as_edges
from shoal.stream.metrics import Metrics
from tests.forked import Forked

ROOT = Path(__file__).parents[2]
COMPLETE = """
source: {type: kafka, bootstrap_servers: "127.0.0.1:9092", topic: edges}
window: {size: 20s}
sink: {type: kafka, topic: communities}
checkpoint: {path: ./checkpoints, every: 30s}
http: {port: 9464}
"""


def check(tmp_path, text):
    (tmp_path / "config.yaml").write_text(text)
    return CliRunner().invoke(cli, ["run", str(tmp_path / "config.yaml"), "--check"])


def test_the_defaults_are_safe(tmp_path):
    assert check(tmp_path, COMPLETE).exit_code == 0
    assert parse(yaml.safe_load(COMPLETE)).http.host == "127.0.0.1"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("window", "windw", "unknown key windw; did you mean window?"),
        ("topic: edges", "topci: edges", "unknown key source.topci; did you mean topic?"),
        ("every", "evry", "unknown key checkpoint.evry; did you mean every?"),
        ("edges}", "edges, fields: {tiem: t}}", "source.fields.tiem; did you mean time?"),
        ("edges}", "edges, client: {sasl_mechansm: x}}", "did you mean sasl_mechanism?"),
        ("edges}", "edges, client: {enable_auto_commit: true}}", "cannot be set"),
        ("edges}", "edges, client: {value_deserializer: json}}", "see source.format"),
        ("edges}", "edges, client: {fetch_max_bytes: lots}}", "client.fetch_max_bytes"),
        ("edges}", "edges, client: {sasl_mechanism: OAUTHBEARER}}", "client.oauth"),
        ("edges}", "edges, client: {oauth: {client_secret: hunter2}}}", "give token_url"),
        ("edges}", "edges, format: avro}", "needs source.schema_registry"),
        ("edges}", "edges, schema_registry: {url: 'http://a:hunter2@b'}}", "no password in it"),
        ("edges}", "edges, schema_registry: {ulr: x}}", "did you mean url?"),
        ("edges}", "edges, format: debezium, fields: {time: created}}", "time of their commit"),
        ("edges}", "edges, start: yesterday}", "source.start is 'yesterday'"),
        ("edges}", "[edges, more], by_key: true}", "reads one topic"),
        ("edges}", "[edges, communities.marks]}", "communities.marks is given for two"),
        ("20s", "20s, lateness: soon", "window.lateness"),
        ("communities", "communities, level: top", "sink.level"),
        ("http: {port: 9464}", "tracker: {start_from: nowhere}", "start_from: cannot read"),
        ("type: kafka, boot", "tpye: kafka, boot", "source.type is missing"),
        ("type: kafka, topic", "type: kafak, topic", "choose from kafka, csv, jsonl, none"),
        (", topic: communities", "", "sink.topic is missing"),
        ("communities", "edges", "the topic edges is given for two purposes"),
        ("communities", '"${NO_SUCH_NAME}"', "NO_SUCH_NAME is not set"),
        ("20s", "20 parsecs", "window.size: '20 parsecs' is not a duration"),
        ("9464", "99999", "http.port"),
        ("http: {port: 9464}", "window: {size: 1s}", "line 6: window is given twice"),
        ("http: {port: 9464}", "tracker: {method: magic}", "unknown method 'magic'"),
        ("http: {port: 9464}", "tracker: {options: {colour: 1}}", "colour"),
        ("9464}", "9464, hunter2: [}", "line 6"),
        (COMPLETE, "", "source is missing"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    result = check(tmp_path, COMPLETE.replace(old, new))
    assert result.exit_code == 2 and message in result.stderr
    assert len(result.stderr.splitlines()) == 1 and "hunter2" not in result.stderr


def test_values_from_the_environment(monkeypatch):
    monkeypatch.setenv("PORT", "81")
    monkeypatch.setenv("SECRET", "a: ${b} #'")
    source = {"type": "kafka", "topic": "${UNSET:-edges}-$${X}", "client": {"x": "${SECRET}"}}
    config = parse({"source": source, "window": {"size": 1}, "http": {"port": "${PORT}"}})
    assert (config.http.port, config.source.topic) == (81, "edges-${X}")
    assert config.source.client == {"x": "a: ${b} #'"}


def test_the_references_name_every_key_and_metric():
    def keys(section):
        for name, kind in section.__annotations__.items():
            yield name
            for each in getattr(kind, "__args__", [kind]):
                yield from keys(each) if hasattr(each, "__struct_fields__") else ()

    words = set(re.findall(r"\w+", " ".join(re.findall("`.+?`", read("configuration.md")))))
    assert set(keys(Config)) <= words
    names = [family.name for family in Metrics().registry.collect() if "shoal" in family.name]
    assert set(names) == set(re.findall(r"`(shoal_\w+?)(?:_total)?`", read("metrics.md")))


def read(page):
    return (ROOT / "docs" / page).read_text()


def test_the_shipped_configuration_runs_and_stops_cleanly(tmp_path):
    config = yaml.safe_load((ROOT / "config.yaml").read_text()) | {"http": {"port": 0}}
    with Daemon(tmp_path, config).start() as daemon:
        daemon.reach("communities", 1)
        assert daemon.ready() and daemon.get("/")[0] == 200
        assert daemon.metrics()["shoal_nodes"] > 300
        daemon.stop()
    assert '"stopped"' in daemon.log
    assert [path.name for path in tmp_path.iterdir()] == ["daemon.yaml"]


def test_a_file_to_csv_resumes_without_repeats(tmp_path):
    log = tmp_path / "log.csv"
    options = ["--nodes", "100", "--drift", "0.02", "--snapshots", "300", "--out", str(log)]
    assert CliRunner().invoke(cli, ["simulate", *options]).exit_code == 0
    config = {
        "source": {"type": "file", "path": "log.csv"},
        "window": {"size": 1},
        "sink": {"type": "csv", "path": "out.csv", "events": "events.csv"},
        "checkpoint": {"every": "1ms"},
    }
    die_after_a_checkpoint = """
import os
from shoal.stream import ledger
ledger.SHORTEST_COMMIT_GAP = ledger.LONGEST_COMMIT_GAP = 0
whole = ledger.Ledger.write
def write(self, snapshot, digest):
    whole(self, snapshot, digest)
    if snapshot.update.t == 40:
        self.commit()
        os.kill(os.getpid(), 9)
ledger.Ledger.write = write
"""
    with Forked(tmp_path, config) as daemon:
        assert daemon.start(die_after_a_checkpoint).finish() == -9
        for _ in range(2):
            assert daemon.start().finish() == 0 and "resuming" in daemon.log
    tracked = CliRunner().invoke(cli, ["track", str(log), "--window", "1"]).stdout
    assert (tmp_path / "out.csv").read_text() == tracked
    events = list(csv.reader((tmp_path / "events.csv").read_text().splitlines()))
    assert len({*map(tuple, events)}) == len(events) > 1


@pytest.mark.parametrize("start", ["2024-03-01", "2024-03-01T01:00:00+01:00", "1709251200"])
def test_a_time_to_start_at(start):
    text = COMPLETE.replace("edges}", f"edges, start: {start}}}")
    assert parse(yaml.safe_load(text)).source.beginning() == 1709251200_000


def test_a_saved_tracker_brings_its_settings_and_must_fit(tmp_path):
    log = {"time": [1_700_000_000], "source": [1], "target": [2]}
    shoal.track(log, "20s", directed=True).tracker.save(past := tmp_path / "past.shoal")
    text = f"{COMPLETE}tracker: {{start_from: {past}, memory_mib: 64}}"
    tracker = Trackers(parse(yaml.safe_load(text))).new()
    assert (tracker.settings["directed"], tracker.settings["memory"]) == (True, 64 << 20)
    assert "directed = True, not False" in check(tmp_path, text[:-1] + ", directed: false}").stderr
    for size in ("1s", "1h"):
        assert "in windows of 20s" in check(tmp_path, text.replace("20s", size)).stderr
    tracker = shoal.Tracker()
    tracker.update([(1, 2)], t=1_700_000_000)
    tracker.save(past)
    assert check(tmp_path, text.replace("20s", "1s")).exit_code == 0
    assert "ends in the future" in check(tmp_path, text).stderr


def test_fields_that_name_two_kinds_of_node_raise_the_question():
    text = COMPLETE.replace("edges}", "edges, fields: {source: user_id, target: item_id}}")
    apart, shared = as_edges([(1, 7), (2, 8)]), as_edges([(1, 7), (7, 8)])
    Trackers(parse(yaml.safe_load(text + "tracker: {bipartite: false}"))).check(shared)
    trackers = Trackers(parse(yaml.safe_load(text)))
    trackers.check(apart)
    with pytest.raises(shoal.ShoalError, match="the id 7 is in both.*tracker.bipartite"):
        trackers.check(shared)
