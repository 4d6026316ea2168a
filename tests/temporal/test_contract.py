"""What every tracker method and every fit method promises."""

import copy
import json

import numpy as np
import pytest

import shoal
from shoal.algorithms.scores import accuracy
from shoal.algorithms.simulation import Model
from shoal.algorithms.temporal.chains import Chains
from shoal.stream.methods import METHODS
from shoal.stream.tracker import INITS
from tests.support import cases, seeds
from tests.temporal.streams import cliques, groups, record

FITS = ("vem", "bp")
OPTIONS = {"known": {"P": (0.2, 0.7), "Q": (0.01, 0.3)}}
LEFT, RIGHT = range(8), range(8, 16)
AWKWARD = {
    "no edges": [[], []],
    "one edge": [[(0, 1)]] * 3,
    "self-loops alone": [[(0, 0), (1, 1)]] * 2,
    "self-loops and repeats": [[(0, 1), (1, 0), (0, 1), (2, 2), (1, 2)]] * 3,
    "all weights zero": [[(0, 1, 0), (1, 2, 0)]] * 2,
    "a cycle": [[(i, (i + 1) % 12) for i in range(12)]] * 4,
    "a star": [[(0, i) for i in range(1, 9)]] * 3,
    "a clique": [cliques(range(6))] * 3,
    "a matching": [[(2 * i, 2 * i + 1) for i in range(100)]] * 3,
    "an empty start": [[], [(0, 1)], [], cliques(LEFT, RIGHT), [(20, 21)]],
    "strangers only": [[(2 * t, 2 * t + 1)] for t in range(8)],
    "text and numbers": [[(1, 2)], [("1", "b"), ("b", "00123")], [(2, 3)]],
}
trackers = pytest.mark.parametrize("method", METHODS)
everything = pytest.mark.parametrize("method", [*METHODS, *FITS])


def new(method, **settings):
    return shoal.Tracker(method=method, **OPTIONS.get(method, {}), **settings)


def history(method, snapshots, **settings):
    """The partition after each snapshot."""
    if method in FITS:
        return shoal.fit(snapshots, method, **settings)
    tracker = new(method, **settings)
    return [(tracker.update(edges), tracker.partition())[1] for edges in snapshots]


def plain(partition):
    return partition.nodes.tolist(), partition.labels.tolist(), partition.confidence.tobytes()


def said(update):
    parameters = json.dumps(update.parameters, allow_nan=False)
    return plain(update.changed), update.forgotten.tolist(), update.events, parameters


@pytest.fixture(scope="module")
def restless():
    return record(Model.planted(90, 3, degree=5, drift=0.03, churn=0.04, degree_tail=3), 40)[0]


@everything
@pytest.mark.parametrize("k", cases([None, 30, 1, 2], 2))
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_graphs_give_a_partition(method, k, name):
    found = history(method, AWKWARD[name], k=k)
    assert len(found) == len(AWKWARD[name])
    linked = {
        str(end)
        for edges in AWKWARD[name]
        for a, b, *weight in edges
        for end in (a, b)
        if a != b and weight != [0]
    }
    assert linked <= set(map(str, found[-1].nodes))
    for partition in found:
        assert len(set(partition.nodes.tolist())) == len(partition)
        assert len(set(partition.labels.tolist()) - {-1}) <= (k or len(partition))
        assert not np.any((partition.confidence < 0) | (partition.confidence > 1))


@everything
@pytest.mark.parametrize("k", [None, 2])
@pytest.mark.parametrize("before", [[], [[]], [[(0, 1)]]], ids=["first", "empty", "one edge"])
def test_separate_cliques_are_the_communities(method, k, before):
    found = history(method, before + [cliques(LEFT, RIGHT)] * 8, k=k)
    assert groups(found[-1]) == {frozenset(LEFT), frozenset(RIGHT)}


@everything
@pytest.mark.parametrize("weight", [-1, float("nan")])
def test_a_bad_weight_is_refused_with_its_edge(method, weight):
    with pytest.raises(shoal.ShoalError, match=r"\(4, 7\)"):
        history(method, [[(0, 1, 1), (4, 7, weight)]])


@everything
def test_labels_depend_on_the_seed_and_the_edges_alone(method, restless):
    random, snapshots = np.random.default_rng(0), restless[:15]
    shuffled = [
        random.permuted(random.permutation(np.vstack([edges, edges[:9]])), axis=1)
        for edges in snapshots
    ]
    wanted = history(method, snapshots, k=3, seed=5)
    np.random.seed(1)
    assert list(map(plain, history(method, shuffled, k=3, seed=5))) == list(map(plain, wanted))
    as_text = history(method, [edges.astype(str) for edges in snapshots], k=3, seed=5)
    assert as_text[-1].labels.tolist() == wanted[-1].labels.tolist()


@everything
def test_nothing_is_shared_with_the_caller(method, restless):
    snapshots = copy.deepcopy(restless[:10])

    def spoiled():
        for edges, original in zip(snapshots, restless, strict=False):
            yield edges
            assert np.array_equal(edges, original)
            edges[:] = 0

    found = history(method, spoiled(), k=3)
    assert list(map(plain, found)) == list(map(plain, history(method, restless[:10], k=3)))
    assert not found[0].labels.flags.writeable
    if method not in FITS:
        assert plain(found[2]) == plain(history(method, restless[:3], k=3)[-1])


@trackers
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"k": 3, "init": "random", "forget_after": 3},
        {"k": 3, "memory": 1 << 16},
        {"init": shoal.Partition(np.arange(60), np.arange(60) % 3 + 7, np.ones(60))},
    ],
    ids=["defaults", "forgetting", "evicting", "given"],
)
def test_a_resumed_tracker_equals_one_never_stopped(method, settings, restless, tmp_path):
    steady, resumed = new(method, **settings), new(method, **settings)
    for step, edges in enumerate(restless):
        if step % 3 == 0:
            resumed.save(tmp_path / "state")
            resumed = shoal.Tracker.load(tmp_path / "state")
        t = step + 2 * (step > 20)
        assert said(resumed.update(edges, t)) == said(steady.update(edges, t))
    assert plain(resumed.partition()) == plain(steady.partition())
    if "memory" in settings:
        assert steady.stats()["evicted_nodes"] and steady.stats()["evicted_pairs"]
        assert steady.stats()["memory_bytes"] <= settings["memory"]


@trackers
def test_updates_add_up_to_the_partition(method, restless):
    tracker, labels = new(method, forget_after=4), {}
    for edges in restless:
        update = tracker.update(edges)
        for node in update.forgotten.tolist():
            del labels[node]
        labels |= update.changed.to_dict()
        assert labels == tracker.partition().to_dict()
    assert 90 <= len(labels) < 120
    assert sum(c["size"] for c in tracker.communities()) == sum(k >= 0 for k in labels.values())
    json.dumps([tracker.explain(node) for node in labels])


@trackers
@pytest.mark.parametrize("init", INITS)
@pytest.mark.slow
def test_any_static_method_can_start_it(method, init):
    snapshots, truth = record(Model(40, 2, Chains.of(**OPTIONS["known"])), 60)
    found = history(method, snapshots, k=2, init=init)[-1]
    assert accuracy(found.labels, truth[-1][found.nodes]) >= 0.9


@trackers
def test_a_given_partition_keeps_its_ids(method):
    given = shoal.Partition(np.arange(16), np.repeat([40, 7], 8), np.ones(16))
    found = history(method, [cliques([*LEFT, 16], RIGHT)] * 4, init=given)
    assert found[-1].to_dict() == given.to_dict() | {16: 40}


@trackers
def test_silence_changes_no_label_and_a_long_gap_can_forget_everyone(method):
    keeping, forgetting = new(method, k=2), new(method, k=2, forget_after=5)
    for tracker in (keeping, forgetting):
        for _ in range(5):
            tracker.update(cliques(LEFT, RIGHT))
    assert len(keeping.update([]).changed) == len(keeping.update([], 10**9).changed) == 0
    assert groups(keeping.partition()) == {frozenset(LEFT), frozenset(RIGHT)}
    for t in range(10**9, 10**9 + 5):
        forgetting.update(cliques(range(20, 28), range(30, 38)), t)
    assert groups(forgetting.partition()) == {frozenset(range(20, 28)), frozenset(range(30, 38))}


@trackers
@pytest.mark.parametrize("seed", seeds(12, 4))
def test_erratic_streams_keep_the_state_sound(method, seed):
    random = np.random.default_rng(seed)
    init = ("auto", "random", "leiden")[seed % 3]
    tracker = new(method, k=(None, 2, 5, None)[seed % 4], init=init, forget_after=1 + seed)
    t = int(random.choice([0, -5, 10**15]))
    for step in range(40):
        t += int(random.choice([1, 1, 1, 1, 3, 10**9]))
        edges = random.integers(
            step, step + random.choice([2, 6, 40]), (random.choice([0, 1, 60]), 2)
        )
        said(tracker.update(edges, t))
        found = tracker.partition()
        assert not np.any((found.confidence < 0) | (found.confidence > 1))
        assert sum(c["size"] for c in tracker.communities()) == np.sum(found.labels >= 0)
