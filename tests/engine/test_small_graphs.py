import numpy as np
import pytest

from shoal import Tracker
from tests.engine.streams import clique, draw, feed, groups, tracked
from tests.support import cases, seeds


@pytest.mark.parametrize("bridge", [[], [("d", "w")]])
@pytest.mark.parametrize("repeats", [1, 5, 200])
def test_a_community_that_gains_members_keeps_its_id(bridge, repeats):
    tracker = tracked([clique("abcd") + clique("wxyz") + bridge] * repeats)
    before = tracker.partition().to_dict()
    assert groups(tracker) == [list("abcd"), list("wxyz")]
    events = feed(tracker, [clique("abcdef") + clique("wxyz") + bridge] * 10)
    assert tracker.partition().to_dict() == before | dict.fromkeys("ef", before["a"])
    assert events == []


def test_a_lone_community_that_gains_members_keeps_its_id():
    tracker = tracked([clique("abcd"), clique("abcdef"), clique("abcdef")])
    assert tracker.partition().to_dict() == dict.fromkeys("abcdef", 0)


@pytest.mark.parametrize("sizes", [range(5, 20), [19] * 5])
def test_ids_do_not_swap_when_the_smaller_clique_outgrows_the_other(sizes):
    large = clique(range(100, 108))
    tracker = tracked([large + clique(range(4))] * 3)
    before = tracker.partition().to_dict()
    assert feed(tracker, [large + clique(range(size)) for size in sizes]) == []
    after = tracker.partition().to_dict()
    assert before[0] != before[100]
    assert after == before | dict.fromkeys(range(19), before[0])


def test_a_node_without_an_edge_keeps_its_label():
    tracker = tracked([clique("abcde") + clique("vwxyz")] * 3)
    before = tracker.partition().to_dict()
    for edges in [clique("bcde") + clique("vwxyz")] * 20 + [[], clique("vwx"), []]:
        assert len(tracker.update(edges).changed) == 0
    assert tracker.partition().to_dict() == before


@pytest.mark.parametrize(
    ("first", "known"), [([], {}), ([(1, 2)], {1: 0, 2: 0}), ([(1, 1), (2, 2)], {})]
)
def test_odd_first_snapshots(first, known):
    tracker = Tracker()
    update = tracker.update(first)
    assert (update.edges, update.changed.to_dict()) == (len(known) // 2, known)
    feed(tracker, [clique(range(6)) + clique(range(6, 12))] * 3)
    assert groups(tracker) == [list(range(6)), list(range(6, 12))]


@pytest.mark.parametrize("half", cases([3, 5, 10, 4, 30], 3))
@pytest.mark.parametrize("history", [1, 300])
def test_halves_that_lose_all_contact_become_two(half, history):
    tracker = tracked([clique(range(2 * half + 1))] * history)
    parts = range(half + 1), range(half + 1, 2 * half + 1)
    events = feed(tracker, [clique(parts[0]) + clique(parts[1])] * 30)
    assert [(e.kind, e.before, e.after, e.sizes_after) for e in events] == [
        ("split", (0,), (0, 1), (half + 1, half))
    ]
    assert groups(tracker) == list(map(list, parts))


@pytest.mark.parametrize("half", [4, 10])
def test_cliques_that_join_become_one(half):
    tracker = tracked([clique(range(half + 1)) + clique(range(half + 1, 2 * half + 1))] * 100)
    larger = tracker.partition().to_dict()[0]
    events = feed(tracker, [clique(range(2 * half + 1))] * 20)
    assert [(event.kind, event.after) for event in events] == [("merge", (larger,))]


def test_a_node_that_rewires_moves():
    tracker = tracked([clique(range(8)) + clique(range(8, 16))] * 50)
    assert feed(tracker, [clique(range(7)) + clique(range(7, 16))] * 10) == []
    assert groups(tracker) == [list(range(7)), list(range(7, 16))]


def test_a_new_clique_is_a_birth():
    old = clique(range(8)) + clique(range(8, 16))
    tracker = tracked([old] * 50)
    events = feed(tracker, [old + clique(range(16, 22)) + [(0, 16)]] * 10)
    assert [(event.kind, event.sizes_after) for event in events] == [("birth", (6,))]


@pytest.mark.parametrize("seed", seeds(5, 1))
@pytest.mark.parametrize("kind", ["fixed", "redrawn", "flickering"])
def test_a_random_graph_is_one_community(kind, seed):
    rng, labels = np.random.default_rng(seed), np.zeros(100, int)
    graph, tracker = draw(rng, labels, 0.1, 0), Tracker()
    liking = rng.random(len(graph)) ** 2
    for _ in range(60):
        edges = draw(rng, labels, 0.1, 0) if kind == "redrawn" else graph
        tracker.update(edges[rng.random(len(edges)) < liking] if kind == "flickering" else edges)
        assert tracker.stats()["communities"] == 1


@pytest.mark.parametrize("degree", [0.1, 0.5, 1.5, 3])
def test_sparse_noise_is_one_community_at_every_snapshot(degree):
    rng, tracker = np.random.default_rng(1), Tracker()
    for _ in range(60):
        tracker.update(rng.integers(500, size=(int(250 * degree), 2)))
        assert tracker.stats()["communities"] == 1
