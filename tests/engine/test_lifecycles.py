from copy import deepcopy
from functools import cache

import numpy as np
import pytest

from shoal import Partition, Tracker
from tests.engine.streams import draw, error, feed, planted, tracked

SIZE, INSIDE, BETWEEN = 80, 0.06, 0.002


def settled(seed, history, **settings):
    return deepcopy(first_settled(seed, history, **settings))


@cache
def first_settled(seed, history, **settings):
    rng, labels = np.random.default_rng(seed), np.repeat([0, 1, 2, 3, -1], SIZE)
    tracker = Tracker(**settings)
    feed(tracker, (draw(rng, labels, INSIDE, BETWEEN) for _ in range(history)))
    return rng, labels, tracker, tracker.partition().to_dict()


def run(tracker, rng, labels, steps):
    return feed(tracker, (draw(rng, labels, INSIDE, BETWEEN) for _ in range(steps)))


histories = pytest.mark.parametrize(
    ("seed", "history"), [(0, 20), (1, 60), pytest.param(2, 1000, marks=pytest.mark.slow)]
)


@histories
def test_a_split_leaves_the_id_with_the_larger_part(seed, history):
    rng, labels, tracker, ids = settled(seed, history)
    labels[:30] = 4
    [event] = run(tracker, rng, labels, 20)
    assert (event.kind, event.before, event.after[0]) == ("split", (ids[0],), ids[0])
    assert event.after[1] > max(ids.values())
    assert event.sizes_after[0] > event.sizes_after[1]
    assert run(tracker, rng, labels, 100) == []
    assert error(tracker, labels) == 0


@histories
def test_a_merge(seed, history):
    rng, labels, tracker, ids = settled(seed, history)
    labels[labels == 1] = 0
    [event] = run(tracker, rng, labels, 15)
    assert (event.kind, set(event.before)) == ("merge", {ids[0], ids[SIZE]})
    assert run(tracker, rng, labels, 100) == []
    assert error(tracker, labels) == 0
    assert tracker.partition().to_dict()[3 * SIZE] == ids[3 * SIZE]


@histories
def test_a_birth(seed, history):
    rng, labels, tracker, _ = settled(seed, history)
    labels[labels < 0] = 4
    assert [event.kind for event in run(tracker, rng, labels, 15)] == ["birth"]
    assert run(tracker, rng, labels, 100) == []
    assert error(tracker, labels) == 0


@histories
def test_a_death_and_the_id_is_not_used_again(seed, history):
    rng, labels, tracker, ids = settled(seed, history, forget_after=10)
    labels[:SIZE] = -1
    [event] = run(tracker, rng, labels, 15)
    assert (event.kind, event.before) == ("death", (ids[0],))
    labels[:SIZE] = 0
    [event] = run(tracker, rng, labels, 15)
    assert event.kind == "birth"
    assert event.after[0] > max(ids.values())


@histories
@pytest.mark.parametrize("k", [4, 6])
def test_a_reshuffle_of_everything_is_recovered_from(seed, history, k):
    rng, labels, tracker, _ = settled(seed, history)
    labels[labels >= 0] = rng.integers(k, size=4 * SIZE)
    run(tracker, rng, labels, 25)
    assert error(tracker, labels) <= 0.01
    assert run(tracker, rng, labels, 100) == []


@histories
def test_one_node_that_moves_is_followed(seed, history):
    rng, labels, tracker, _ = settled(seed, history)
    labels[0] = 1
    assert run(tracker, rng, labels, 15) == []
    assert error(tracker, labels) == 0


def test_structure_that_dissolves_into_noise_leaves_one_community():
    rng, labels, tracker, _ = settled(0, 60)
    feed(tracker, (draw(rng, labels, 0.015, 0.015) for _ in range(30)))
    assert tracker.stats()["communities"] == 1


def test_a_community_that_is_only_absent_lives_on():
    rng, labels, tracker, ids = settled(0, 30)
    assert run(tracker, rng, np.where(labels == 0, -1, labels), 200) == []
    assert run(tracker, rng, labels, 20) == []
    assert tracker.partition().to_dict() == ids


@pytest.mark.parametrize(("k", "forget_after"), [(1, None), (4, 10)])
@pytest.mark.slow
def test_contemporaries_are_no_community(k, forget_after):
    tracker, events = Tracker(forget_after=forget_after), []
    for t, (edges, truth) in enumerate(planted(200, nodes=600, k=k, degree=6, churn=0.02)):  # noqa: B007
        events += tracker.update(edges).events if t > 10 else tracker.update(edges).events[:0]
    assert events == []
    assert error(tracker, truth) < 0.03


def test_a_large_clear_stream_that_turns_slow_keeps_its_labels():
    *stream, (edges, truth) = planted(12, nodes=3000, degree=10)
    tracker = tracked(snapshot for snapshot, _ in stream)
    assert feed(tracker, [edges] * 6) == []
    assert error(tracker, truth) == 0


@pytest.mark.parametrize("hub", [False, True])
@pytest.mark.parametrize("edges", [600, 6000])
def test_given_communities_outlast_edges_that_are_too_few_to_show_them(edges, hub):
    rng, nodes = np.random.default_rng(0), np.arange(4000)
    tracker, events = Tracker(init=Partition(nodes, nodes // 20, np.ones(4000))), []
    for _ in range(8):
        source, target, listeners = rng.integers(4000, size=(3, edges))
        target = np.where(rng.random(edges) < 0.7, source // 20 * 20 + target % 20, target)
        pairs = np.r_[np.c_[source, target], np.c_[0 * listeners, listeners][: edges * hub]]
        events += tracker.update(pairs).events
        assert np.mean(tracker.lookup(nodes).labels != nodes // 20) < 0.01
    assert events == []


def test_given_labels_that_the_edges_belie_are_mended():
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(10), 80)
    given = np.where(rng.random(800) < 0.3, rng.integers(10, size=800), truth)
    tracker = Tracker(init=Partition(np.arange(800), given, np.ones(800)))
    feed(tracker, (draw(rng, truth, 0.05, 0.001) for _ in range(4)))
    assert np.mean(tracker.lookup(range(800)).labels != truth) < 0.01


def test_two_communities_that_began_as_one_are_told_apart():
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(20), 40)
    tracker = Tracker(init=Partition(np.arange(800), np.minimum(truth, 18), np.ones(800)))
    events = feed(tracker, (draw(rng, truth, 0.15, 0.001) for _ in range(30)))
    assert [(event.kind, event.revised) for event in events] == [("split", True)]
    assert error(tracker, truth) < 0.01


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_six_who_keep_up_their_old_ties_are_a_birth(seed):
    rng, labels = np.random.default_rng(seed), np.arange(4000) // 40
    ring = rng.choice(4000, 6, replace=False)

    def day():
        source = rng.integers(4000, size=3000)
        reach = rng.choice([40, 4000], 3000, p=[0.8, 0.2])
        return np.column_stack([source, source // reach * reach + rng.integers(reach)])

    tracker = tracked(day() for _ in range(30))
    assert error(tracker, labels) < 0.01
    events = feed(tracker, (np.vstack([day(), rng.choice(ring, (12, 2))]) for _ in range(5)))
    birth = next(event for event in events if event.kind == "birth")
    assert len(set(birth.members) ^ set(ring)) <= 1


def test_edges_that_end_as_a_node_falls_silent_do_not_move_it():
    rng, labels, tracker = np.random.default_rng(0), np.repeat([0, 1, 2], [40, 40, 8]), Tracker()
    edges = draw(rng, labels, 0.6, 0.0)
    feed(tracker, (np.vstack([edges, rng.integers(88, size=(100, 2))]) for _ in range(20)))
    edges = edges[edges.min(axis=1) >= 5]
    feed(tracker, (np.vstack([edges, rng.integers(5, 88, (100, 2))]) for _ in range(20)))
    assert error(tracker, labels[:80]) == 0  # The noise can draw one of the eight away.


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_noise_whose_pairs_have_mostly_met_has_no_births(seed):
    rng = np.random.default_rng(seed)
    tracker = tracked(rng.integers(600, size=(1200, 2)) for _ in range(30))
    assert feed(tracker, (rng.integers(150, size=(300, 2)) for _ in range(130))) == []


def test_a_crowd_of_newcomers_who_meet_nobody_else_is_one_birth():
    rng, tracker = np.random.default_rng(0), Tracker()
    for t in range(8):
        events = tracker.update(rng.integers(3000 * t, 3000 * (t + 1), (15_000, 2))).events
    assert [(event.kind, event.sizes_after[0] > 2950) for event in events] == [("birth", True)]
