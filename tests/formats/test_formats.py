"""Checkpoints that released versions wrote. They must open in every later one: never remake them.

In each numbered folder, a method's tracker has seen ten snapshots of `SNAPSHOT`, and the daemon of
config.yaml has written its first 20 snapshots. make.py writes the folder of a new format.
"""

import csv
import json
import shutil
from pathlib import Path

import pytest
import yaml

from shoal import Tracker
from shoal.state.checkpoint import FORMAT
from shoal.stream.methods import METHODS
from tests.cluster.nearby import crew_of
from tests.forked import Forked
from tests.formats.make import LEFT, RIGHT, SEEN, SNAPSHOT, VARIANTS, account, make, stream_of
from tests.tracker.streams import DIVISIONS, TEAMS, groups_of, sets

RELEASED = [str(number + 1) for number in range(FORMAT)]
formats = pytest.mark.parametrize("folder", [*RELEASED, "fresh"], indirect=True)


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    make(folder := tmp_path_factory.mktemp("formats") / "fresh")
    return folder


@pytest.fixture
def folder(request):
    name = request.param
    return request.getfixturevalue(name) if name == "fresh" else Path(__file__).with_name(name)


def fields(tree, path=()):
    if not isinstance(tree, dict):
        return {path}
    return {field for name, value in tree.items() for field in fields(value, (*path, name))}


@formats
@pytest.mark.parametrize("method", METHODS)
def test_a_tracker_opens_whole_and_goes_on(folder, method):
    tracker = Tracker.load(folder / f"{method}.shoal")
    assert fields(tracker.state()) == fields(Tracker(**tracker.settings).state())
    assert (tracker.t, tracker.stats()["pairs"]) == (9, len(SNAPSHOT))
    before = tracker.partition().to_dict()
    assert sorted(tracker.partition().to_sets(), key=lambda s: 0 in s) == [set(LEFT), set(RIGHT)]
    for _ in range(10):
        tracker.update([*SNAPSHOT, *(("new", node) for node in LEFT)])
    assert tracker.partition().to_dict() == before | {"new": before["a"]}


@pytest.mark.parametrize("folder", [*RELEASED[1:], "fresh"], indirect=True)
@pytest.mark.parametrize("variant", VARIANTS)
def test_levels_weights_and_kinds_of_edges_open_whole_and_go_on(folder, variant):
    tracker = Tracker.load(folder / f"auto-{variant}.shoal")
    assert account(tracker) == json.loads((folder / f"auto-{variant}.json").read_text())
    before = [level.to_dict() for level in tracker.levels()]
    truth = [sets(TEAMS), sets(DIVISIONS)] if variant == "levels" else [groups_of({variant: True})]
    assert list(map(sets, before)) == truth
    for edges in stream_of(variant)[SEEN:]:
        tracker.update(edges)
    assert [level.to_dict() for level in tracker.levels()] == before


@pytest.mark.parametrize("folder", [*RELEASED[2:], "fresh"], indirect=True)
def test_parts_open_whole(folder):
    expected = json.loads((folder / "auto-levels.json").read_text())
    for shards in (1, crew_of(2)):
        assert account(Tracker.load(folder / "auto-shards.shoal", shards)) == expected


@formats
def test_a_daemon_resumes(folder, tmp_path):
    work = shutil.copytree(folder / "daemon", tmp_path / "daemon")
    written = (work / "labels.csv").read_text()
    config = (work / "config.yaml").read_text().replace("snapshots: 20", "snapshots: 30")
    with Forked(work, yaml.safe_load(config)).start() as daemon:
        assert daemon.finish() == 0, daemon.log
    text = (work / "labels.csv").read_text()
    assert text.startswith(written)
    old, new = (list(csv.reader(part.splitlines())) for part in (written, text[len(written) :]))
    assert {row[0] for row in new} == {str(t) for t in range(20, 30)}
    assert {tuple(row[1:3]) for row in new if row[0] == "29"} == {
        tuple(row[1:3]) for row in old if row[0] == "19"
    }
