"""Levels, on a stream of teams within divisions."""

import json
from itertools import pairwise

import pandas as pd
import pytest

import shoal
from shoal import ShoalError, Tracker
from tests.forked import Forked
from tests.tracker.streams import DIVISIONS, TEAMS, cliques, fed, found, nested, sets

STREAM = nested(40)


@pytest.fixture(scope="module")
def tracker():
    return fed(STREAM)


def assert_nested(tracker):
    levels = [level.to_dict() for level in tracker.levels()]
    assert 1 <= len(levels) <= 6
    assert tracker.partition().to_dict() in levels
    assert tracker.partition("finest").to_dict() == levels[0]
    for finer, coarser in pairwise(levels):
        assert finer.keys() == coarser.keys()
        assert len({(finer[node], coarser[node]) for node in finer}) == len(set(finer.values()))
    ids = [label for level in levels for label in set(level.values()) - {-1}]
    assert len(ids) == len(set(ids))
    return levels


def test_teams_and_divisions_are_both_levels(tracker):
    levels = list(map(sets, assert_nested(tracker)))
    assert levels.index(sets(TEAMS)) < levels.index(sets(DIVISIONS))


def test_plain_groups_have_one_level():
    tracker = fed([cliques(range(8), range(8, 16), range(16, 24))] * 10)
    assert [len(level.sizes()) for level in tracker.levels()] == [3]


def test_ids_last_at_every_level_while_a_node_changes_division(tracker):
    tracker, teams = Tracker.from_state(tracker.state()), TEAMS.copy()
    before, teams[0] = assert_nested(tracker), TEAMS[-1]
    for edges in nested(40, seed=1, teams=teams):
        tracker.update(edges)
    assert assert_nested(tracker) == [level | {0: level[359]} for level in before]


@pytest.mark.parametrize("forget_after", [None, 3])
def test_updates_add_up_to_every_level_and_no_id_returns(forget_after):
    """A division falls silent, and then two teams of another become one."""
    joined = TEAMS - (TEAMS == 1)
    later = [*nested(10, 1), *nested(25, 2, joined)]
    stream = [*STREAM[:20], *(edges[(edges < 240).all(axis=1)] for edges in later)]
    tracker, held, alive, retired, most = Tracker(forget_after=forget_after), [], set(), set(), 0
    for edges in stream:
        update = tracker.update(edges)
        held = [
            {n: c for n, c in level.items() if n not in update.forgotten}
            | update.changed_at(index).to_dict()
            for index, level in enumerate([*held, *[{}] * 6][: update.levels])
        ]
        assert held == assert_nested(tracker)
        assert held[update.main] == tracker.partition().to_dict()
        now = {label for level in held for label in level.values()} - {-1}
        assert not now & retired
        alive, retired, most = now, retired | (alive - now), max(most, update.levels)
    assert most > 1 and retired


@pytest.mark.parametrize(("k", "truth"), [(3, DIVISIONS), (18, TEAMS)], ids=["3", "18"])
def test_k_fixes_the_main_level(k, truth):
    tracker = fed(STREAM, k=k)
    assert found(tracker) == sets(truth)
    assert sets(TEAMS) in map(sets, assert_nested(tracker))


def test_a_k_that_is_too_large_gives_no_singletons():
    sizes = fed(STREAM[:15], k=20).partition().sizes()
    assert len(sizes) == 20 and min(sizes.values()) > 1


def test_explain_lookup_and_communities_at_each_level(tracker):
    levels = assert_nested(tracker)
    for index, labels in enumerate(levels):
        why = tracker.explain(7, level=index)
        assert (why["community"], why["levels"]) == (labels[7], [each[7] for each in levels])
        assert [labels[each["node"]] for each in why["neighbours"]] == [labels[7]] * 5
        assert {each["community"] for each in why["neighbours"]} == {labels[7]}
        assert tracker.lookup([300, -1, 7], index).to_dict() == {300: labels[300], 7: labels[7]}
        above = levels[index + 1] if index + 1 < len(levels) else dict.fromkeys(labels)
        sizes = pd.Series(labels).value_counts()
        expected = {(c, sizes[c], index, above[node]) for node, c in labels.items()}
        listed = tracker.communities(index)
        assert {(c["id"], c["size"], c["level"], c["parent"]) for c in listed} == expected
    assert tracker.partition(99).to_dict() == levels[-1]


@pytest.mark.parametrize("level", ["all", "top", -1, 0.5, None])
def test_an_unknown_level_is_refused(tracker, level):
    with pytest.raises(ShoalError, match="level must be"):
        tracker.partition(level)


@pytest.mark.parametrize("level", ["finest", 5])
def test_the_rows_of_one_level_add_up_to_it(tracker, level):
    rows = [(t, *edge) for t, edges in enumerate(STREAM) for edge in edges.tolist()]
    run = shoal.track(pd.DataFrame(rows, columns=["time", "source", "target"]), 1, level=level)
    last = run.to_frame().groupby("node").community.last()
    assert last.to_dict() == tracker.partition(level).to_dict()


def test_the_daemon_writes_and_looks_up_every_level(tmp_path):
    source = {"type": "simulator", "habits": True, "nodes": 400, "k": 20, "divisions": 4}
    quiet = dict.fromkeys(("drift", "hubs", "visitors", "rings", "ties", "bursts"), 0)
    config = {
        "source": source | quiet | {"degree": 30, "weekend": 1},
        "window": {"size": "100ms"},
        "sink": {"type": "csv", "path": "labels.csv", "level": "all"},
    }
    with Forked(tmp_path, config).start() as daemon:
        daemon.reach("snapshots_total", 15)
        fine, coarse = (json.loads(daemon.get(f"/nodes/7?level={n}")[1]) for n in ("finest", 5))
        team, division = (
            json.loads(daemon.get(f"/communities/{each['community']}")[1])
            for each in (fine, coarse)
        )
        listed = json.loads(daemon.get("/communities?level=5")[1])["communities"]
        daemon.stop()
    assert {"7"} < set(team["nodes"]) < set(division["nodes"])
    assert team["level"] == 0 < division["level"]
    assert [(each["level"], each["parent"]) for each in listed] == [(division["level"], None)] * 4
    rows = pd.read_csv(tmp_path / "labels.csv", dtype={"node": str})
    last = rows.groupby(["level", "node"]).community.last()[division["level"]]
    assert set(last.index[last == division["community"]]) == set(division["nodes"])
