"""What the default method must do on small streams. Each check asserts one behaviour."""

from itertools import islice

import numpy as np

from shoal import Tracker
from shoal.algorithms.scores import accuracy
from shoal.connectors.habits import Habits, HabitStream
from tests.engine.streams import clique, draw, error, feed, groups, tracked

QUIET = {"hubs": 0, "visitors": 0, "drift": 0, "rings": 0}


def days(rng, labels, count, inside=0.1, between=0.002, more=None):
    """Snapshots of a block model, each with the edges that `more()` gives."""
    for _ in range(count):
        edges = draw(rng, labels, inside, between)
        yield edges if more is None else np.vstack([edges, more()])


def settled(seed, count=4, size=30, history=30, **rates):
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(count), size)
    tracker = tracked(days(rng, labels, history, **rates))
    assert error(tracker, labels) < 0.03
    return rng, labels, tracker


def organisation(seed):
    """A bursty stream of 150 members in six teams, and a tracker that has seen 40 days of it."""
    stream = HabitStream(Habits(nodes=150, k=6, divisions=1, mixing=0.1, **QUIET), seed)
    return np.random.default_rng(seed), stream, tracked(islice(stream, 40))


def changes(events):
    return [event for event in events if not event.revised]


def calls(rng, callers, nodes):
    """An edge from each caller to one of these nodes."""
    return np.column_stack([callers, rng.choice(nodes, len(callers))])


def teams_and_divisions_are_levels(seed):
    stream = HabitStream(Habits(nodes=400, k=16, divisions=4, mixing=0.3, ties=0.3, **QUIET), seed)
    tracker = tracked(islice(stream, 35))
    for truth in stream.levels:
        found = [level.to_dict() for level in tracker.levels()]
        labels = [np.array([level.get(node, -1) for node in range(400)]) for level in found]
        assert max(accuracy(each, truth) for each in labels) > 0.85


def movers_with_strong_ties_are_followed(seed):
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(6), 20)
    regular, tracker = draw(rng, labels, 0.35, 0.005), Tracker()

    def meet(count):
        for edges in days(rng, labels, count, 0.02, 0.001):
            tracker.update(np.vstack([edges, regular[rng.random(len(regular)) < 0.3]]))

    meet(80)
    movers = np.arange(0, 120, 20)
    labels[movers] = np.roll(labels[movers], 1)
    fresh = draw(rng, labels, 0.35, 0.005)
    regular = np.vstack(
        [regular[~np.isin(regular, movers).any(axis=1)], fresh[np.isin(fresh, movers).any(axis=1)]]
    )
    meet(20)
    assert error(tracker, labels) <= 1.5 / 120


def the_first_mover_is_followed_soon(seed):
    rng, labels, tracker = settled(seed, history=25)
    labels[0] = 1
    feed(tracker, days(rng, labels, 7))
    assert error(tracker, labels) == 0


def a_gathering_changes_nothing(seed):
    rng, stream, tracker = organisation(seed)
    before = tracker.partition().to_dict()
    for edges in [*days(rng, np.zeros(150), 5, 0.04), *islice(stream, 5)]:
        assert not changes(tracker.update(edges).events)
        assert error(tracker, before) < 0.05


def a_reorganisation_is_followed_once_it_has_outlasted_a_gathering(seed):
    _, stream, tracker = organisation(seed)
    feed(tracker, islice(stream, 40))
    order = np.random.default_rng(seed).permutation(150)
    for edges in islice(stream, 52):
        tracker.update({"source": order[edges.source], "target": order[edges.target]})
    assert error(tracker, stream.levels[0][np.argsort(order)]) < 0.05


def visitors_change_nothing(seed):
    rng, labels, tracker = settled(seed, count=3)
    ids = iter(np.arange(1000, 5000).reshape(-1, 40))
    feed(tracker, days(rng, labels, 80, more=lambda: calls(rng, next(ids), 90)))
    assert error(tracker, labels) < 0.03


def hubs_do_not_bind(seed):
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(8), 12)
    hubs = np.arange(96, 104)
    stream = days(rng, labels, 40, 0.15, 0, lambda: calls(rng, np.arange(96), hubs))
    assert error(tracked(stream), labels) < 0.05


def parts_that_never_meet_are_apart(seed):
    rng, parts = np.random.default_rng(seed), np.arange(24).reshape(-1, 3).tolist()
    pairs = np.array([[part[0], other] for part in parts for other in part[1:]])
    tracker = tracked(pairs[rng.random(len(pairs)) < 0.5] for _ in range(100))
    assert sorted(map(sorted, tracker.levels()[0].to_sets())) == parts


def a_ring_is_born_and_its_members_return(seed):
    rng, labels, tracker = settled(seed, count=10, size=40, inside=0.03, between=0.0003)
    ring, away = list(range(0, 400, 40)), labels.copy()
    away[ring], pairs = -1, np.array(clique(ring))
    events = feed(
        tracker, days(rng, away, 6, 0.03, 0.0003, lambda: pairs[rng.random(len(pairs)) < 0.5])
    )
    births = [set(event.members) for event in changes(events) if event.kind == "birth"]
    assert len(births) == 1
    assert len(births[0] ^ set(ring)) <= 2
    feed(tracker, days(rng, labels, 40, 0.03, 0.0003))
    assert error(tracker, labels) < 0.005


def a_few_who_meet_are_no_community(seed):
    rng, labels, tracker = settled(seed, count=10, size=40, inside=0.03, between=0.0003)
    pairs = np.array(
        [pair for first in (400, 404, 408) for pair in clique(range(first, first + 4))]
    )
    hosts = calls(rng, np.arange(400, 412, 4), 400)
    events = feed(tracker, days(rng, labels, 2, 0.03, 0.0003, lambda: np.vstack([pairs, hosts])))
    assert not [event for event in changes(events) if event.kind == "birth"]


def a_shuffled_stream_has_no_changes(seed):
    stream, rng = HabitStream(Habits(nodes=300, drift=0.005), seed), np.random.default_rng(seed)
    edges = np.vstack([np.column_stack([day.source, day.target]) for day in islice(stream, 60)])
    assert not changes(feed(tracker := Tracker(), np.array_split(rng.permutation(edges), 60)))
    assert len(groups(tracker)) > 7


def a_merge_gives_the_sizes_of_its_parts(seed):
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(4), [30, 50, 40, 40])
    tracker = tracked(days(rng, labels, 40, 0.05))
    labels[labels == 1] = 0
    events = changes(feed(tracker, days(rng, labels, 15, 0.05)))
    assert [event.kind for event in events] == ["merge"]
    assert np.allclose(sorted(events[0].sizes_before), [30, 50], atol=3)
    assert np.allclose(events[0].sizes_after, [80], atol=3)


def a_split_is_found_soon(seed):
    rng, labels, tracker = settled(seed, count=3, size=80, history=60, inside=0.025, between=0.0005)
    labels[:40] = 3
    events = changes(feed(tracker, days(rng, labels, 22, 0.04, 0.0005)))
    assert [event.kind for event in events] == ["split"]
    assert error(tracker, labels) < 0.03


def a_node_of_two_communities_is_not_sure(seed):
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(6), 30)
    halves = np.arange(60).reshape(2, 30)

    def both():
        return np.vstack([calls(rng, [180, 180], half) for half in halves])

    found = tracked(days(rng, labels, 30, more=both)).partition()
    assert found.confidence[found.nodes == 180] < 0.9
    assert np.median(found.confidence) > 0.99


def a_mover_who_keeps_a_few_old_ties_is_followed(seed):
    rng, labels, tracker = settled(seed, count=8, size=60, inside=0.05, between=0.0002)
    old, new, others = np.arange(1, 60), np.arange(60, 120), np.append(-1, labels[1:])

    def mover():
        return np.vstack([calls(rng, [0], old), calls(rng, [0] * 3, new)])

    feed(tracker, days(rng, others, 20, 0.05, 0.0002, mover))
    found = tracker.partition().to_dict()
    assert found[0] == found[60] != found[1]


def confidence_is_honest(seed):
    rng, labels = np.random.default_rng(seed), np.repeat([0, 1], 400)
    tracker = tracked(days(rng, labels, 12, 0.0018, 0.0005))
    wrong = error(tracker, labels)
    assert 0.01 < wrong < 0.25
    assert abs(1 - tracker.partition().confidence.mean() - wrong) < 0.05


def faint_communities_are_found(seed):
    rng, labels = np.random.default_rng(seed), np.repeat([0, 1], 300)
    assert error(tracked(days(rng, labels, 30, 0.003, 0.0017)), labels) < 0.25


def noise_is_one_community(seed):
    rng = np.random.default_rng(seed)
    for size in (12, 20, 40, 200):
        tracker = Tracker()
        for edges in days(rng, np.zeros(size), 15, 2 / size):
            tracker.update(edges)
            assert len(groups(tracker)) == 1
