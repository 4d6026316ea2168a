"""Streams in which nothing happens but changes of activity. The default method must claim none."""

import numpy as np
import pytest

from shoal import Tracker
from tests.engine.streams import feed, tracked

seeds = pytest.mark.parametrize("seed", range(2))


def by_activity(rng, n, edges, spread):
    """Edges whose ends are drawn apart, each by a heavy-tailed activity."""
    activity = np.random.default_rng(n).lognormal(0, spread, n)
    return rng.choice(n, (edges, 2), p=activity / activity.sum())


@seeds
def test_busy_nodes_who_meet_many_times_in_a_snapshot_are_no_community(seed):
    tracker = tracked([by_activity(np.random.default_rng(seed), 3000, 60_000, 1.2)])
    assert [len(level.sizes()) for level in tracker.levels()] == [1]


@seeds
@pytest.mark.slow
def test_those_who_remain_after_a_crowd_has_left_are_no_birth(seed):
    rng = np.random.default_rng(seed)
    sizes = [500] * 20 + [10_000] * 8 + [500] * 10
    first, *others = (by_activity(rng, n, 2 * n, 1) for n in sizes)
    assert feed(tracked([first]), others) == []


@seeds
def test_chance_clumps_of_a_crowd_of_newcomers_are_no_births(seed):
    rng, n = np.random.default_rng(seed), 5000
    events = feed(Tracker(), (rng.integers(n * t, n * (t + 1), (5 * n, 2)) for t in range(5)))
    assert min(size for event in events for size in event.sizes_after) > 0.9 * n


@pytest.mark.parametrize("lasting", [False, True])
@seeds
def test_replies_make_no_communities(seed, lasting):
    rng, tracker = np.random.default_rng(seed), Tracker(directed=True, lasting=lasting)
    activity, asked = rng.lognormal(0, 1.2, 1000), np.empty((0, 2), int)
    for _ in range(25):
        replies = asked[rng.random(len(asked)) < 0.8, ::-1]
        asked = rng.choice(1000, (200, 2), p=activity / activity.sum())
        tracker.update(np.vstack([asked, replies]))
    assert [len(set(level.labels)) for level in tracker.levels()] == [1]


def test_an_arc_and_its_reply_are_read_as_the_later_one_at_both_ends():
    rng, tracker, latest = np.random.default_rng(0), Tracker(directed=True), {}
    for t in range(6):
        arcs = rng.integers(40, size=(150, 2))
        tracker.update(arcs)
        latest |= {(a, b): t for a, b in arcs.tolist() if a != b}
    engine, slots = tracker.method.engine, np.arange(40, dtype=np.int32)
    reader = engine.reader()
    reader = reader._replace(scale=reader.scale._replace(moves=False))
    frozen, ids = (
        reader.local_ties(engine.shards.shard, slots, np.zeros(40)),
        tracker.partition().nodes,
    )
    ends = np.column_stack([ids[frozen.owners()], ids[frozen.entries["other"]]])
    incoming = frozen.entries["incoming"] > 0
    arcs = sorted(map(tuple, ends[~incoming].tolist()))
    assert arcs == sorted(map(tuple, ends[incoming, ::-1].tolist()))
    assert sorted(map(sorted, arcs)) == sorted(map(list, {tuple(sorted(arc)) for arc in latest}))
    assert all(latest[a, b] >= latest.get((b, a), 0) for a, b in arcs)
