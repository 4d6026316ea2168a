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
