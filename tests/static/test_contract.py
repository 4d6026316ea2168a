"""What every static method promises, through shoal.detect."""

import numpy as np
import pytest

import shoal
from shoal.algorithms import threads
from shoal.algorithms.scores import accuracy
from shoal.algorithms.static import METHODS, cluster
from tests.static.graphs import clique, cliques, graph_of, planted, random_graph, same

pytestmark = pytest.mark.parametrize("method", METHODS)

CYCLE = [(node, (node + 1) % 24) for node in range(24)]
SYMMETRIC = {
    "one edge": [(0, 1)],
    "cycle": CYCLE,
    "path": CYCLE[:-1],
    "star": [(0, leaf) for leaf in range(1, 20)],
    "complete": clique(range(12)),
    "two sides": [(a, b) for a in range(6) for b in range(6, 12)],
    "matching": CYCLE[::2],
}


@pytest.mark.parametrize("k", [None, 4])
def test_recovers_a_planted_partition(method, k):
    edges, truth = planted(240, 4, 0.4, 0.01)
    assert accuracy(shoal.detect(edges, method, k).labels, truth) >= 0.97


@pytest.mark.parametrize("k", [1, 2, 3, 5, 11, 24])
def test_honours_k(method, k):
    assert set(shoal.detect(cliques(3), method, k).labels) == set(range(k))


def test_follows_weights_in_any_unit(method):
    sides = np.arange(40) % 2
    for unit in (1, 1e-200, 1e200):
        edges = [(a, b, unit * (1 if sides[a] == sides[b] else 0.05)) for a, b in clique(range(40))]
        assert same(shoal.detect(edges, method).labels, sides)


def test_labels_depend_on_the_graph_and_the_seed_alone(method):
    rng = np.random.default_rng(0)
    edges = np.column_stack([rng.integers(60, size=(400, 2)), rng.random(400)])
    shuffled = rng.permutation(edges)[:, [1, 0, 2]]
    first, second = (shoal.detect(rows, method, 4, seed=7) for rows in (edges, shuffled))
    assert first.to_dict() == second.to_dict()


def test_labels_do_not_depend_on_the_thread_count(method, monkeypatch):
    graph = graph_of(planted(400, 5, 0.06, 0.02)[0])
    monkeypatch.setattr(threads, "LEAST_SHARED_WORK", 1)
    results = []
    for count in (1, 3):
        monkeypatch.setenv("NUMBA_NUM_THREADS", str(count))
        results.append(cluster(graph, method, 5).tolist())
    assert results[0] == results[1]


def test_leaves_its_graph_untouched(method):
    graph = graph_of(cliques(3))
    cluster(graph, method)
    assert all(map(np.array_equal, graph, graph_of(cliques(3)), strict=True))


def test_returns_the_callers_ids(method):
    found = shoal.detect([(f"n{a}", f"n{b}") for a, b in cliques(2)], method)
    assert {frozenset(group) for group in found.to_sets()} == {
        frozenset(f"n{node}" for node in range(start, start + 8)) for start in (0, 8)
    }
    assert np.isnan(found.confidence).all() == (method != "bayesian")


def test_isolated_nodes_stay_and_take_none_of_the_k_places(method):
    edges = [(a, b, 1) for a, b in cliques(2)] + [(16, 16, 5), (17, 18, 0)]
    assert same(shoal.detect(edges, method).labels, [0] * 8 + [1] * 8 + [2, 3, 4])
    labels = shoal.detect(edges, method, k=2).labels
    assert same(labels[:16], [0] * 8 + [1] * 8)
    assert labels[16:].tolist() == [-1] * 3


def test_no_edges(method):
    assert len(shoal.detect([], method)) == len(shoal.detect([], method, k=2)) == 0


def test_all_weights_zero(method):
    assert shoal.detect([(0, 1, 0), (1, 2, 0)], method).labels.tolist() == [0, 1, 2]
    assert shoal.detect([(0, 1, 0), (1, 2, 0)], method, k=2).labels.tolist() == [0, 1, -1]


@pytest.mark.parametrize("k", [None, 3])
def test_several_components(method, k):
    edges = clique(range(9)) + clique(range(9, 18)) + clique(range(18, 27))
    assert same(shoal.detect(edges, method, k).labels, np.arange(27) // 9)


def test_a_stray_fragment_does_not_use_up_a_community(method):
    edges, truth = planted(120, 2, 0.3, 0.02)
    labels = shoal.detect([*edges.tolist(), (120, 121)], method, k=2).labels
    assert accuracy(labels[:120], truth) >= 0.97


def test_self_loops_and_repeats(method):
    edges = cliques(3) + [(b, a) for a, b in cliques(3)] + [(node, node) for node in range(24)]
    assert same(shoal.detect(edges, method).labels, np.arange(24) // 8)


@pytest.mark.parametrize("shape", SYMMETRIC)
def test_ends_where_every_move_ties(method, shape):
    assert shoal.detect(SYMMETRIC[shape], method).labels.min() == 0
    assert set(shoal.detect(SYMMETRIC[shape], method, k=2).labels) == {0, 1}


def test_any_small_graph_gets_exactly_k_communities(method):
    rng = np.random.default_rng(0)
    for seed in range(40):
        n = int(rng.integers(1, 25))
        graph, k = random_graph(n, int(rng.integers(1, 3 * n + 1)), seed), int(rng.integers(1, 30))
        labels = cluster(graph, method, k, seed)
        assert set(labels) - {-1} == set(range(min(k, n)))
        assert (labels[graph.linked()] >= 0).all()


def test_k_above_n_is_refused(method):
    with pytest.raises(shoal.ShoalError, match="k is 4, but the graph has only 3 nodes"):
        shoal.detect([(0, 1), (1, 2)], method, k=4)


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_a_bad_weight_is_refused_with_its_edge(method, weight):
    with pytest.raises(shoal.ShoalError, match="bo.*cy"):
        shoal.detect([("al", "bo", 1), ("bo", "cy", weight)], method)


@pytest.mark.parametrize(
    "bad", [{"colour": 1}, {"k": 0}, {"k": 2.5}, {"k": True}, {"seed": -1}, {"seed": "x"}]
)
def test_a_bad_option_is_refused_by_name(method, bad):
    with pytest.raises(shoal.ShoalError, match=rf"\b{next(iter(bad))}\b"):
        shoal.detect(cliques(2), method, **bad)


def test_each_option_refuses_nonsense(method):
    for name in METHODS[method].options:
        for value in (-1, np.nan, "much"):
            with pytest.raises(shoal.ShoalError, match=f"{name} must be"):
                shoal.detect(cliques(2), method, **{name: value})
