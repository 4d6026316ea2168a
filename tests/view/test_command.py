"""`shoal report`, on a log and on each kind of output."""

import base64
import gzip
import json
import re
from itertools import combinations

import numpy as np
import pytest
from click.testing import CliRunner

from shoal.cli.main import cli
from shoal.report.inferred import Lifecycles
from shoal.stream.update import Event
from tests.view.pages import rows, search, tiles

TRACKING = ["--window", "1", "--forget-after", "10"]
NAMES = ["=cmd", "00123", "123", "None", *(f"n{number}" for number in range(20))]


def shoal(*arguments, **options):
    return CliRunner().invoke(cli, [*map(str, arguments)], catch_exceptions=False, **options)


def data_of(page):
    packed = re.search(r'<script id="data"[^>]*>([^<]*)', page)[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def moves_of(run):
    names = np.repeat(run["names"], run["counts"]).tolist()
    return sorted(zip(names, np.take(run["times"], run["when"]), run["community"], strict=True))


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
    assert search(page, "n19").startswith("n19 was forgotten")
    assert float(rows(page, "parameters")[0][1]) == pytest.approx(0.3, abs=0.06)


@pytest.mark.parametrize("emit", ["changes", "all"])
@pytest.mark.parametrize("name", ["run.jsonl", "run.jsonl.gz", "run.csv", "run.tsv", "run.parquet"])
def test_saved_output_gives_the_same_report(log, direct, tmp_path, name, emit):
    shoal("track", log, *TRACKING, "--emit", emit, "--out", tmp_path / name)
    run = data_of(shoal("report", tmp_path / name, "--out", "-").stdout)
    assert moves_of(run) == moves_of(direct) and set(run["names"]) == set(NAMES)
    if "jsonl" in name:
        for part in ("events", "parameters", "trends", "totals", "span"):
            assert run[part] == direct[part]


def test_labels_through_a_pipe_are_drawn_with_what_they_lack_explained(visit, tmp_path):
    labels = "time,node,community,confidence\n5,a,0,1\n5,b,0,1\n5,c,0,\n9,c,1,0.5\n"
    result = shoal("report", "-", "--out", tmp_path / "r.html", "--window", "1", input=labels)
    assert "no effect" in result.stderr
    page = visit((tmp_path / "r.html").as_uri())
    assert rows(page, "events") == [["9", "split", "#0 3", "#0 2 #1 1"], ["5", "birth", "", "#0 3"]]
    assert "inferred" in page.text_content("#events-note") and page.is_hidden("#learned")


def test_events_are_inferred_from_labels():
    lifecycles, nodes = Lifecycles(8), np.arange(8)
    steps = [
        ([0, 0, 0, 0, 0, 0, -1, -1], [Event("birth", (), (0,), (), (6,))]),
        ([0, 0, 0, 1, 1, 2, -1, -1], [Event("split", (0,), (0, 1, 2), (6,), (3, 2, 1))]),
        ([0, 0, 1, 1, 1, 2, -1, -1], []),
        ([0, 3, 1, 1, 1, 2, 3, 3], [Event("birth", (), (3,), (), (3,))]),
        ([1, 3, 1, 1, 1, 2, 3, 3], [Event("merge", (1, 0), (1,), (3, 1), (4,))]),
        ([1, 1, 1, 1, 1, 2, 2, -1], [Event("death", (3,), (), (3,), ())]),
    ]
    for labels, events in steps:
        assert lifecycles.move(nodes, np.array(labels)) == events


def records(*times, **extra):
    labels = {"type": "labels", "nodes": ["a"], "communities": [1], "confidence": [None]}
    both = [labels, {"type": "snapshot", "edges": 1, "events": []}]
    return "".join(json.dumps(r | {"time": time} | extra) + "\n" for time in times for r in both)


def test_a_key_picks_one_graph():
    both = records(1, 2, key="north") + records(7, key="south")
    run = data_of(shoal("report", "-", "--key", "south", "--out", "-", input=both).stdout)
    assert run["span"] == [7, 7]


@pytest.mark.parametrize(
    "content, cause",
    [
        ("", "standard input is empty"),
        ("time,node,community,confidence\n", "has no labels"),
        ("time,node,community\n1,a,red\n", "whole number"),
        ("time,node,community\n1,a,1\n1,a,2\n", "two rows for one node at time 1"),
        ("time,node,community,confidence,key\n1,a,1,1,k\n", "several graphs"),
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
