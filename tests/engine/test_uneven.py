"""Communities that differ widely in size, in activity, or in when they are active."""

import numpy as np
import pytest

from shoal import Tracker
from shoal.algorithms.scores import accuracy
from shoal.auto import schedule
from tests.engine.streams import contacts, error, feed, tracked
from tests.engine.test_constants import replaced
from tests.support import seeds


@pytest.mark.parametrize("seed", seeds(6, 2))
def test_a_small_close_community_does_not_draw_in_a_large_loose_one(seed):
    rng, teams = np.random.default_rng(seed), np.repeat([0, 1], [340, 60])
    rates = rng.lognormal(0, 0.7, len(teams))
    tracker = tracked(contacts(rng, teams, rates, 0.35) for _ in range(30))
    moves = sum(len(tracker.update(contacts(rng, teams, rates, 0.35)).changed) for _ in range(30))
    assert error(tracker, teams) < 0.02
    assert moves < 40


@pytest.mark.parametrize("seed", seeds(3, 1))
def test_quiet_teams_of_a_large_graph_are_told_apart(seed):
    rng, teams = np.random.default_rng(seed), np.arange(2400) // 20
    rates = np.where(teams % 3 == 0, 0.25, 1.5)
    with replaced(job=20_000, allowance=15_000):
        tracker = tracked(contacts(rng, teams, rates, 0.2) for _ in range(60))
        assert tracker.method.engine.large
    assert error(tracker, teams) < 0.01


@pytest.mark.parametrize("seed", seeds(6, 2))
def test_communities_that_work_in_shifts_stay_apart(seed):
    rng, teams = np.random.default_rng(seed), np.repeat([0, 1, 2], [150, 150, 60])
    tracker = tracked(contacts(rng, teams, np.ones(len(teams)), 0.02) for _ in range(10))
    shifts = (contacts(rng, teams, 3.0 * (teams == day // 6 % 3), 0) for day in range(90))
    shifts = (np.vstack([edges, rng.integers(len(teams), size=(1, 2))]) for edges in shifts)
    assert [event for event in feed(tracker, shifts) if event.kind == "merge"] == []
    assert error(tracker, teams) < 0.02


@pytest.mark.parametrize("seed", seeds(4, 1))
@pytest.mark.parametrize("kind", ["directed", "bipartite"])
def test_a_node_and_those_who_call_it_once_are_no_community(kind, seed):
    rng, teams = np.random.default_rng(seed), np.arange(100) // 10
    tracker = Tracker(**{kind: True})
    for callers in np.arange(100, 8100).reshape(-1, 100):
        calls = np.column_stack([callers, rng.integers(100, size=100)])
        tracker.update(np.vstack([contacts(rng, teams, np.ones(100), 0.1), calls]))
    found = tracker.lookup(range(100), "finest", "target" if kind == "bipartite" else None)
    assert accuracy(found.labels, teams[found.nodes]) > 0.9


def test_a_review_passes_over_a_community_that_has_just_lost_its_members():
    rng, teams = np.random.default_rng(0), np.arange(90) // 30
    tracker = tracked(contacts(rng, teams, np.full(90, 2.0), 0.05) for _ in range(10))
    engine, upkeep = tracker.method.engine, tracker.method.upkeep
    slots, numbers = engine.refit(), np.flatnonzero(engine.sizes)
    leaving = slots[engine.labels.numbers[slots] == numbers[-1]]
    engine.labels.place(leaving, int(numbers[0]), 0.5, engine.ties.clock)
    engine.labels.communities["patience"] = 0
    assert numbers[-1] in np.concatenate(schedule.due_in_full(engine, np.inf))
    upkeep.run(slots, 1.0)
    assert error(tracker, teams) == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", seeds(16, 3))
def test_the_changes_at_every_level_add_up_to_its_partition(seed):
    rng = np.random.default_rng(seed)
    teams, known, shape = rng.integers(40, size=120), [], None
    rates = rng.lognormal(0, 1, len(teams))
    tracker = Tracker(k=[30, 3, 30, None][seed % 4], forget_after=6)
    for _ in range(60):
        teams = np.where(rng.random(len(teams)) < 0.03, rng.permutation(teams), teams)
        families = contacts(rng, teams // 5, rates / 2, 0.05)
        update = tracker.update(np.vstack([contacts(rng, teams, rates, 0), families]))
        if shape != (shape := (update.main, update.levels)):
            known = [level.to_dict() for level in tracker.levels()]
        for index, (level, labels) in enumerate(zip(tracker.levels(), known, strict=True)):
            for node in update.forgotten.tolist():
                labels.pop(node, None)
            labels.update(update.changed_at(index).to_dict())
            assert labels == level.to_dict()
            assert not (level.confidence > 1).any()
