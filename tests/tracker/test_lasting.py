"""Edges that stay until they are removed."""

import numpy as np
import pandas as pd
import pytest

from shoal import ShoalError, Tracker
from tests.tracker.streams import cliques, fed, found, ordered, pairs_of, saved

LEFT, RIGHT = range(12), range(12, 24)


def changes(*rows):
    return pd.DataFrame(rows, columns=["source", "target", "op"])


@pytest.mark.parametrize("kinds", [{}, {"directed": True}, {"bipartite": True}], ids=str)
def test_the_edges_are_those_of_a_set_in_which_the_last_change_wins(kinds):
    rng, tracker, live = np.random.default_rng(0), Tracker(lasting=True, **kinds), set()
    for _ in range(40):
        ends = rng.integers(12, size=(rng.integers(60), 2)).tolist()
        rows = [(*pair, rng.choice(["add", "remove"])) for pair in ends]
        last = {
            (a, b) if ordered(kinds) else (min(a, b), max(a, b)): op
            for a, b, op in rows
            if a != b or "bipartite" in kinds
        }
        now = {pair for pair in live | last.keys() if last.get(pair, "add") == "add"}
        update = tracker.update(changes(*rows))
        assert pairs_of(tracker).keys() == now
        assert (update.edges, update.ignored) == (len(live ^ now), len(last) - len(live ^ now))
        assert tracker.stats()["pairs"] == len(live := now)


def test_needless_changes_are_counted_and_harmless():
    edges = cliques(LEFT, RIGHT)
    tracker = fed([edges], lasting=True)
    before = tracker.partition().to_dict(), pairs_of(tracker)
    update = tracker.update(edges[:5], removed=[(0, 20), (0, "nobody"), ("no", "one")])
    assert (update.edges, update.ignored, len(update.changed)) == (0, 8, 0)
    assert (tracker.partition().to_dict(), pairs_of(tracker)) == before


def test_adding_an_edge_again_replaces_its_weight():
    tracker = fed([[("a", "b", 2), ("b", "a", 3)]], lasting=True)
    assert pairs_of(tracker) == {("a", "b"): 3}
    assert tracker.update([("a", "b", 7)]).ignored == 1
    assert pairs_of(tracker) == {("a", "b"): 7}


def test_removals_come_before_additions():
    tracker = fed([[("a", "b"), ("b", "c")]], lasting=True)
    tracker.update([("a", "b")], removed=[("b", "a"), ("c", "b")])
    assert pairs_of(tracker).keys() == {("a", "b")}


def test_a_node_follows_its_edges_however_long_the_old_ones_stood():
    tracker = fed([cliques(LEFT, RIGHT), *[[]] * 50], lasting=True)
    before = tracker.partition().to_dict()
    assert found(tracker) == {frozenset(LEFT), frozenset(RIGHT)}
    tracker.update([(0, n) for n in RIGHT], removed=[(0, n) for n in LEFT[1:]])
    assert tracker.partition().to_dict() == before | {0: before[12]}


def test_only_a_node_without_edges_is_forgotten():
    tracker = fed([cliques(LEFT, RIGHT)], lasting=True, forget_after=2)
    tracker.update([], removed=[(0, n) for n in LEFT[1:]])
    assert tracker.update([], t=100).forgotten.tolist() == [0]
    assert pairs_of(tracker).keys() == set(cliques(LEFT[1:], RIGHT))


@pytest.mark.parametrize(
    ("lasting", "call", "message"),
    [
        (False, {"edges": [(0, 99)], "removed": [(0, 1)]}, "removes an edge.*`lasting`"),
        (False, {"edges": changes((0, 99, "add"), (0, 1, "remove"))}, "row 1 .*`lasting`"),
        (True, {"edges": changes((0, 99, "add"), (0, 1, "drop"))}, "drop"),
    ],
)
def test_a_refused_change_leaves_the_tracker_as_it_was(lasting, call, message, tmp_path):
    tracker = fed([cliques(LEFT)], lasting=lasting)
    before = saved(tracker, tmp_path)
    with pytest.raises(ShoalError, match=message):
        tracker.update(**call)
    assert saved(tracker, tmp_path) == before


def lot(number):
    return cliques(range(20 * number, 20 * number + 20))


@pytest.fixture
def full():
    """A tracker that has no room for one more lot, and the number of those that it holds."""
    tracker = Tracker(lasting=True, memory=1 << 18)
    with pytest.raises(ShoalError, match="None was dropped or added: raise the budget"):
        for count in range(100):
            tracker.update(lot(count))
    return tracker, count


def test_a_full_tracker_stops_with_every_edge_and_goes_on_with_more_memory(full):
    tracker, count = full
    assert count > 1 and tracker.t == count - 1
    assert pairs_of(tracker).keys() == {pair for n in range(count) for pair in lot(n)}
    assert tracker.stats()["memory_bytes"] <= 1 << 18
    tracker.configure(memory=1 << 20)
    assert tracker.update(lot(count)).edges == len(lot(count))
    assert tracker.stats()["evicted_pairs"] == tracker.stats()["evicted_nodes"] == 0


def test_a_full_tracker_takes_what_does_not_grow_it(full):
    tracker, count = full
    assert tracker.update(lot(0) + lot(1)).ignored == 2 * len(lot(0))
    assert tracker.update([(0, 1000)] * 1000).edges == 1
    tracker.configure(memory=1 << 16)
    assert tracker.update([], removed=lot(0)).edges == len(lot(0))
    assert tracker.stats()["pairs"] == (count - 1) * len(lot(0)) + 1


def test_removing_what_is_not_there_makes_no_room(full):
    tracker, count = full
    with pytest.raises(ShoalError, match="raise the budget"):
        tracker.update(lot(count), removed=lot(1000))


def test_many_nodes_with_one_edge_each_all_stay():
    tracker = Tracker(lasting=True, memory=1 << 18)
    with pytest.raises(ShoalError, match="raise the budget"):
        for count in range(0, 10_000, 20):
            tracker.update(np.arange(count, count + 20).reshape(-1, 2))
    assert (tracker.stats()["nodes"], tracker.stats()["pairs"]) == (count, count // 2)
