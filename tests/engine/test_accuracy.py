import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from benchmarks.recordings import RECORDINGS, follow
from shoal import Tracker
from shoal.algorithms.scores import accuracy
from tests.engine.streams import clique, draw, error, feed, planted, tracked
from tests.support import cases


def last_errors(stream, count=10, **settings):
    tracker, errors = Tracker(**settings), []
    for edges, truth in stream:
        tracker.update(edges)
        errors.append(error(tracker, truth))
    return tracker, np.mean(errors[-count:])


def test_it_converges_below_one_edge_per_node():
    tracker, late = last_errors(planted(100, nodes=600, k=3, degree=0.6, mixing=0.3))
    assert (tracker.stats()["communities"], late < 0.02) == (3, True)


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.slow
def test_signal_that_lies_only_in_durations(k):
    stream = planted(80, nodes=600, k=k, degree=3, mixing=1 - 1 / k, p11=0.8, q11=0.3)
    tracker, late = last_errors(stream)
    assert (tracker.stats()["communities"], late < 0.02) == (k, True)


@pytest.mark.parametrize("drift", [0.005, 0.03])
def test_the_parameters_are_learned(drift):
    tracker, late = last_errors(planted(100, nodes=2000, degree=6, p11=0.6, q11=0.3, drift=drift))
    found = tracker.parameters
    assert late < 3 * drift
    assert found["drift"] == pytest.approx(drift, rel=0.3)
    assert found["P"][1][1] == pytest.approx(0.6, abs=0.04)
    assert found["Q"][1][1] == pytest.approx(0.3, abs=0.06)
    assert found["mu"][1] == pytest.approx(6 * 0.8 / 499, rel=0.15)
    assert found["P"][0][1] == pytest.approx(6 * 0.8 / 499 * 0.4, rel=0.15)
    assert found["Q"][0][1] == pytest.approx(6 * 0.2 / 1500 * 0.7, rel=0.25)


def test_confidence_is_calibrated():
    tracker, claimed, right = Tracker(), [], []
    for t, (edges, truth) in enumerate(planted(80, nodes=2000, degree=3, mixing=0.3, drift=0.02)):
        tracker.update(edges)
        if t >= 40:
            found = tracker.partition()
            true = np.array([truth[node] for node in found.nodes.tolist()])
            best = {c: np.bincount(true[found.labels == c]).argmax() for c in found.sizes()}
            right += list(true == [best[c] for c in found.labels])
            claimed += list(found.confidence)
    claimed, right = np.array(claimed), np.array(right)
    for low, high in [(0.4, 0.6), (0.6, 0.8), (0.8, 0.95), (0.95, 1)]:
        band = (low < claimed) & (claimed <= high)
        assert right[band].mean() == pytest.approx(claimed[band].mean(), abs=0.08)


def test_many_unequal_communities_with_heavy_tailed_degrees():
    settings = {"nodes": 10_000, "k": 300, "degree": 3, "degree_tail": 2.5, "size_skew": 0.4}
    tracker, late = last_errors(planted(25, **settings), count=1)
    assert late < 0.02
    assert tracker.stats()["communities"] == pytest.approx(300, abs=6)


def test_a_slow_graph_is_read_from_its_first_snapshots():
    tracker, late = last_errors(planted(10, nodes=1000, k=5, degree=10, p11=0.995, q11=0.995))
    assert (tracker.stats()["communities"], late < 0.02) == (5, True)


def test_drift_is_followed_where_edges_outlast_the_move():
    settings = {"nodes": 1500, "degree": 8, "mixing": 0.27, "p11": 0.97, "q11": 0.9, "drift": 0.005}
    tracker, late = last_errors(planted(100, **settings))
    assert late < 0.125
    assert 1 - tracker.partition().confidence.mean() == pytest.approx(late, abs=0.05)


def test_weakly_separated_dense_communities_stay_apart():
    tracker, late = last_errors(planted(40, nodes=300, k=3, degree=40, mixing=0.5, drift=0.02))
    assert (tracker.stats()["communities"], late < 0.04) == (3, True)


def test_a_local_change_in_a_slow_graph_leaves_distant_labels_alone():
    rng, labels = np.random.default_rng(0), np.arange(1000) // 50
    graph = draw(rng, labels, 0.2, 0.002)
    tracker = tracked([graph] * 20)
    kept = graph[(graph.max(axis=1) >= 50) | ((graph[:, 0] < 25) == (graph[:, 1] < 25))]
    graph = np.vstack([kept, clique(range(12)), clique(range(25, 37))])
    moved = [node for _ in range(30) for node in tracker.update(graph).changed.nodes]
    assert moved
    assert max(moved) < 50


@pytest.mark.parametrize("k", [1, 2, 4, 7])
def test_a_given_k_is_honoured(k):
    tracker = Tracker(k=k)
    for edges, truth in planted(60, nodes=300, k=4, degree=6, drift=0.01):  # noqa: B007
        tracker.update(edges)
        assert tracker.stats()["communities"] == k
    assert k != 4 or error(tracker, truth) < 0.05


def test_explain_and_communities():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], [60, 40])
    tracker = Tracker()
    feed(tracker, (draw(rng, labels, 0.1, 0.01) for _ in range(50)))
    ids, found = tracker.partition().to_dict(), tracker.communities()
    tracker.update([(100, 0), (100, 1), (100, 99)])
    told = tracker.explain(100)
    assert told["community"] == ids[0]
    assert [other["community"] for other in told["runners_up"]] == [ids[99]]
    assert 0.95 < told["confidence"] + told["runners_up"][0]["probability"] <= 1
    assert {other["node"] for other in told["neighbours"]} == {0, 1, 99}
    assert told["degree_factor"] < 0.1 < 0.7 < tracker.explain(0)["degree_factor"] < 1.6
    weights = [other["weight"] for other in tracker.explain(0, top=20)["neighbours"]]
    assert len(weights) == 20
    assert weights == sorted(weights, reverse=True)
    assert [(each["id"], each["size"]) for each in found] == [(ids[0], 60), (ids[99], 40)]
    assert [each["density"] for each in found] == pytest.approx([0.1, 0.1], rel=0.25)
    assert min(each["age"] for each in found) >= 45


@pytest.mark.parametrize(
    ("name", "least"), list(zip(RECORDINGS, [0.95, 0.95, 0.8, 0.7], strict=True))
)
def test_recorded_contacts_give_the_classes(data, name, least):
    moments = list(follow(data, name, window=60))
    assert np.mean([adjusted_rand_score(true, found) for true, found, _ in moments]) >= least
    assert accuracy(moments[-1][1], moments[-1][0]) >= least


@pytest.mark.parametrize("seed", cases([2, 5, 14, 24], 1))
def test_a_group_that_the_first_search_of_amounts_missed_is_found_later(seed):
    rng, tracker = np.random.default_rng(seed), Tracker()
    labels = rng.integers(6, size=420)
    for _ in range(30):
        source, target = rng.integers(420, size=(2, 1700))
        amounts = rng.lognormal(3, 1, 1700) * (1 + 2 * (labels[source] == labels[target]))
        tracker.update({"source": source, "target": target, "weight": amounts})
    assert error(tracker, labels) < 0.05
