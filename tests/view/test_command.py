"""`shoal report`, on a log and on each kind of output."""

import base64
import csv
import gzip
import json
import re
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from shoal.cli.main import cli
from shoal.report.inferred import Lifecycles
from shoal.stream.update import Event
from tests.support import cases
from tests.view.pages import downloaded, rows, search, tiles

TRACKING = ["--window", "1", "--forget-after", "10"]
NAMES = ["=cmd", "00123", "123", "None", *(f"n{number}" for number in range(20))]


def shoal(*arguments, **options):
    return CliRunner().invoke(cli, [*map(str, arguments)], catch_exceptions=False, **options)


def data_of(page):
    packed = re.search(r'<script id="data"[^>]*>([^<]*)', page)[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))["run"]


def moves_of(run, level="main"):
    log = run["logs"][level]
    names = np.repeat(run["names"], log["counts"]).tolist()
    return sorted(zip(names, np.take(log["times"], log["when"]), log["community"], strict=True))


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """Two groups of twelve. Half-way, n0 changes sides and n19 falls silent."""
    random, lines = np.random.default_rng(0), ["time,source,target"]
    for time in range(120):
        groups = [NAMES[:12], NAMES[12:]]
        if time >= 60:
            groups[0].remove("n0")
            groups[1][-1] = "n0"
        pairs = [pair for group in groups for pair in combinations(group, 2)]
        lines += [f"{time},{i},{j}" for i, j in pairs if random.random() < 0.3]
    path = tmp_path_factory.mktemp("log") / "log.csv"
    path.write_text("\n".join(lines))
    return path


@pytest.fixture(scope="module")
def direct(log):
    return data_of(shoal("report", log, *TRACKING, "--out", "-").stdout)


def test_a_log_is_tracked_and_drawn(log, visit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Wrote report.html" in shoal("report", log, *TRACKING).stderr
    page = visit((tmp_path / "report.html").as_uri())
    assert page.text_content("#title") == "log.csv"
    assert [tiles(page)[name] for name in ("nodes", "communities", "snapshots")] == [23, 2, 120]
    assert [row[1] for row in rows(page, "communities")][:2] == ["12", "11"]
    assert rows(page, "movers")[0][0] == "n0"
    assert search(page, "n0").startswith("n0 joined") and rows(page, "supporting")
    assert search(page, "n19").startswith("n19 was forgotten")
    assert float(rows(page, "parameters")[0][1]) == pytest.approx(0.3, abs=0.06)


@pytest.mark.parametrize("emit", ["changes", "all"])
@pytest.mark.parametrize("name", ["run.jsonl", "run.jsonl.gz", "run.csv", "run.tsv", "run.parquet"])
def test_saved_output_gives_the_same_report(log, direct, tmp_path, name, emit):
    shoal("track", log, *TRACKING, "--emit", emit, "--out", tmp_path / name)
    run = data_of(shoal("report", tmp_path / name, "--out", "-").stdout)
    assert moves_of(run) == moves_of(direct) and set(run["names"]) == set(NAMES)
    if "jsonl" in name:
        for part in ("events", "parameters", "trends", "counts", "span"):
            assert run[part] == direct[part]


def test_labels_through_a_pipe_are_drawn_with_what_they_lack_explained(visit, tmp_path):
    labels = "time,node,community,confidence\n5,a,0,1\n5,b,0,1\n5,c,0,\n9,c,1,0.5\n"
    result = shoal("report", "-", "--out", tmp_path / "r.html", "--window", "1", input=labels)
    assert "no effect" in result.stderr
    page = visit((tmp_path / "r.html").as_uri())
    assert rows(page, "events") == [["9", "split", "#0 3", "#0 2 #1 1"], ["5", "birth", "", "#0 3"]]
    assert "inferred" in page.text_content("#events") and page.is_hidden("#learned")


def test_events_are_inferred_from_labels():
    lifecycles, nodes = Lifecycles(), list("abcdefgh")
    steps = [
        ([0, 0, 0, 0, 0, 0, -1, -1], [Event("birth", (), (0,), (), (6,))]),
        ([0, 0, 0, 1, 1, 2, -1, -1], [Event("split", (0,), (0, 1, 2), (6,), (3, 2, 1))]),
        ([0, 0, 1, 1, 1, 2, -1, -1], []),
        ([0, 3, 1, 1, 1, 2, 3, 3], [Event("birth", (), (3,), (), (3,))]),
        ([1, 3, 1, 1, 1, 2, 3, 3], [Event("merge", (1, 0), (1,), (3, 1), (4,))]),
        ([1, 1, 1, 1, 1, 2, 2, -1], [Event("death", (3,), (), (3,), ())]),
    ]
    for labels, events in steps:
        assert lifecycles.move(nodes, labels) == events


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_saved_levels_are_read_with_their_sides(form):
    """A second level comes at time 1, below the first, and goes at time 2."""
    snapshots = [{0: [5, 5]}, {0: [6, 7], 1: [5, 5]}, {0: [5, 5], 1: [-1, -1]}]
    lines = ["time,level,node,side,community,confidence"] * (form == "csv")
    for time, levels in enumerate(snapshots):
        for level, (a, b) in levels.items():
            labels = {"type": "labels", "time": time, "level": level, "nodes": ["x", "x"]}
            labels |= {"sides": ["source", "target"], "communities": [a, b], "confidence": [1, 1]}
            both = [f"{time},{level},x,source,{a},1", f"{time},{level},x,target,{b},1"]
            lines += both if form == "csv" else [json.dumps(labels)]
        lines += [json.dumps({"type": "snapshot", "time": time, "main": 0})] * (form == "jsonl")
    run = data_of(shoal("report", "-", "--out", "-", input="\n".join(lines)).stdout)
    coarse = [("source:x", 0, 5), ("target:x", 0, 5)]
    fine = [("source:x", 1, 6), ("source:x", 2, 5), ("target:x", 1, 7), ("target:x", 2, 5)]
    assert moves_of(run, "0") == sorted(coarse + fine) and moves_of(run, "1") == coarse
    assert moves_of(run) == moves_of(run, "1" if form == "csv" else "0") and run["sided"]


def test_output_of_the_first_release_opens():
    split = {"kind": "split", "before": [1], "after": [1, 2]}
    split |= {"sizes_before": [2], "sizes_after": [1, 1]}
    run = data_of(shoal("report", "-", "--out", "-", input=records(1, events=[split])).stdout)
    assert run["events"]["counts"] == {"split": 2} and not run["events"]["revisions"]
    labels = Path(__file__).parents[1] / "formats" / "1" / "daemon" / "labels.csv"
    last = {row["node"]: row["community"] for row in csv.DictReader(labels.read_text().split())}
    run = data_of(shoal("report", labels, "--out", "-").stdout)
    assert {name: str(label) for name, _, label in moves_of(run)} == last


@pytest.mark.parametrize("kind", cases(["--bipartite", "--directed", "--lasting"], 1))
def test_each_kind_of_edge_is_drawn_with_its_weights(kind, visit, tmp_path):
    """Two blocks of users and films, with one light edge between. Users 0 to 11 are films too."""
    random = np.random.default_rng(0)
    pairs = [(u, f) for u in range(12) for f in range(12) if u // 6 == f // 6 and u != f]
    lines = [f"{t},{u},{f},5" for t in range(40) for u, f in pairs if random.random() < 0.5]
    (tmp_path / "log.csv").write_text("\n".join(["time,source,target,weight", *lines, "39,0,7,1"]))
    (tmp_path / "names.csv").write_text("id,side,name\n0,source,Ann\n")
    options = ["--window", "1", "--nodes", tmp_path / "names.csv", "--out", tmp_path / "r.html"]
    result = shoal("report", tmp_path / "log.csv", kind, *options)
    nodes = 24 if kind == "--bipartite" else 12
    assert f"has rows for 1 of the {nodes} nodes" in result.stderr
    page = visit((tmp_path / "r.html").as_uri())
    assert [row[1] for row in rows(page, "communities")][:2] == [str(nodes // 2)] * 2
    page.click("#traffic summary")
    traffic = [float(row["traffic"]) for row in downloaded(page, "links")]
    assert len(traffic) == 3 and traffic[2] < traffic[1] / 50
    assert search(page, "ann").startswith("Ann ")
    assert [row[0] for row in rows(page, "opposing")] == ["7 (target)" if nodes == 24 else "7"]


def records(*times, **extra):
    labels = {"type": "labels", "nodes": ["a"], "communities": [1], "confidence": [None]}
    both = [labels, {"type": "snapshot", "edges": 1, "events": []}]
    return "".join(json.dumps(r | {"time": time} | extra) + "\n" for time in times for r in both)


def test_an_event_in_parts_is_one_event_and_revises_all_its_members():
    merge = {"kind": "merge", "before": [1, 2], "after": [2], "revised": True, "parts": 2}
    merge |= {"sizes_before": [2, 1], "sizes_after": [3]}
    parts = [merge | {"part": part, "members": [name]} for part, name in enumerate("ab")]
    labels = {"nodes": list("abc"), "confidence": [1, 1, 1]}
    lines = [
        {"type": "labels", "time": 0, "communities": [1, 1, 2], **labels},
        {"type": "snapshot", "time": 0},
        {"type": "labels", "time": 1, "communities": [2, 2, 2], **labels},
        {"type": "events", "time": 1, "events": parts[:1]},
        {"type": "snapshot", "time": 1, "events": parts[1:]},
    ]
    run = data_of(shoal("report", "-", "-o", "-", input="\n".join(map(json.dumps, lines))).stdout)
    assert run["events"]["revisions"] == {"merge": 1}
    assert run["logs"]["main"]["revised"] == [0, 1, 0, 1, 0]


@pytest.mark.parametrize(
    "both",
    [
        records(1, 2, key="north") + records(7, key="south"),
        "time,node,community,confidence,key\n1,a,1,1,north\n7,a,1,1,south\n",
    ],
)
def test_a_key_picks_one_graph(both):
    run = data_of(shoal("report", "-", "--key", "south", "--out", "-", input=both).stdout)
    assert run["span"] == [7, 7]


@pytest.mark.parametrize(
    "content, cause",
    [
        ("", "standard input is empty"),
        ("time,node,community,confidence\n", "has no labels"),
        ("time,node,community\n1,a,red\n", "whole number"),
        ("time,node,community\n1,a,1\n1,a,2\n", "two rows for one node at time 1"),
        ("time,node,community,confidence,key\n1,a,1,1,k\n1,a,1,1,m\n", "several graphs"),
        ("time,node,community\n1,a,1\nsoon,b,1\n", "line 3"),
        ("time,source,target,weight\n1,a,b,0\n", "no edges"),
        (records(1, key="north"), "--key 'north'"),
        (records(2, 1), "line 4: time goes back"),
        (records(1, communities=[]), "line 1: nodes, communities and confidence differ"),
        (records(1, 2)[:-9], "line 4"),
        (records(1, 2).rpartition("{")[0], "cut off"),
    ],
)
def test_a_bad_file_is_refused_and_the_old_report_stays(tmp_path, content, cause):
    out = tmp_path / "report.html"
    out.write_text("old")
    result = shoal("report", "-", "--out", out, input=content)
    assert result.exit_code == 2 and cause in result.stderr
    assert out.read_text() == "old"
