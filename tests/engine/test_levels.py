"""Levels, and the sizes at which Louvain alone would get them wrong."""

import numpy as np
import pytest

from shoal import Partition, Tracker
from tests.engine.streams import error, feed, tracked


def edges_among(rng, labels, shares, degree):
    """Each node's edges go to its team, its division of eight teams, or anyone, in these shares."""
    n, size = len(labels), np.count_nonzero(labels == 0)
    source = np.repeat(np.arange(n), degree // 2)
    reach = rng.choice([size, 8 * size, n], len(source), p=shares)
    return np.column_stack([source, source // reach * reach + rng.integers(reach)])


@pytest.mark.parametrize("lasting", [False, True])
def test_many_small_communities_are_found_in_one_snapshot(lasting):
    rng, labels = np.random.default_rng(0), np.arange(40_000) // 50
    tracker = tracked([edges_among(rng, labels, [0.7, 0, 0.3], 16)], lasting=lasting)
    assert error(tracker, labels) < 0.01


def test_a_first_load_has_all_its_levels():
    rng, labels = np.random.default_rng(0), np.arange(24_000) // 25
    tracker = tracked([edges_among(rng, labels, [0.6, 0.3, 0.1], 24)], lasting=True)
    counts = [len(level.sizes()) for level in tracker.levels()]
    assert counts == pytest.approx([960, 120], rel=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_communities_without_kin_are_no_family(seed):
    rng, labels = np.random.default_rng(seed), np.arange(800) // 50

    def day():
        kin = rng.integers(200, size=(150, 2))
        return np.vstack([edges_among(rng, labels, [0.85, 0, 0.15], 8), kin])

    tracker = tracked(day() for _ in range(12))
    assert error(tracker, labels) == 0
    assert sorted(map(len, tracker.levels()[-1].to_sets())) == [50] * 12 + [200]


def test_a_division_that_was_taken_for_its_teams_becomes_one():
    rng, teams = np.random.default_rng(0), np.arange(2400) // 25
    labels = np.where(teams < 8, 100 + teams, teams // 8)
    tracker = Tracker(init=Partition(np.arange(2400), labels, np.ones(2400)))
    feed(tracker, (edges_among(rng, teams, [0.35, 0.5, 0.15], 4) for _ in range(15)))
    assert error(tracker, teams // 8) < 0.01


def test_a_lasting_mover_is_in_its_new_team_at_once():
    rng, teams = np.random.default_rng(0), np.arange(24_000) // 25
    edges = edges_among(rng, teams, [0.6, 0.3, 0.1], 24)
    tracker = tracked([edges], lasting=True)
    for mover in range(0, 2000, 200):
        host = 12_000 + mover + mover // 200 % 8 * 25
        added = [(mover, host + place) for place in range(15)]
        tracker.update(added, removed=edges[(edges == mover).any(axis=1)])
        found = tracker.lookup([mover, host], "finest")
        assert found.labels[0] == found.labels[1]
        assert found.confidence[0] > 0.9


def test_moves_between_the_teams_of_a_division_are_followed_between_searches():
    rng, places = np.random.default_rng(0), np.arange(16_000)
    tracker, teams, movers = Tracker(), places // 25, np.arange(0, 16_000, 200)

    def days(count):
        return (places[edges_among(rng, teams, [0.55, 0.3, 0.15], 8)] for _ in range(count))

    feed(tracker, days(30))
    places[movers], places[movers + 100] = places[movers + 100], places[movers]
    feed(tracker, days(14))
    found = tracker.partition("finest").to_dict()
    assert len(tracker.levels()) > 1
    assert np.mean([found[mover] == found[mover + 101] for mover in movers.tolist()]) > 0.9
