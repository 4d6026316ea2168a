"""`detect(init=...)` keeps what still holds, and follows what has changed."""

import networkx as nx
import numpy as np
import pytest

import shoal
from shoal import Partition
from shoal.algorithms.scores import accuracy
from shoal.api.detect import quality
from tests.static.graphs import clique, cliques, planted

each_method = pytest.mark.parametrize("method", ["leiden", "louvain"])


def partition(labels):
    return Partition(np.arange(len(labels)), np.array(labels), np.ones(len(labels)))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "options", [{}, {"directed": True}, {"bipartite": True}, {"k": 8}, {"resolution": 2}], ids=str
)
def test_two_more_edges_leave_distant_communities_alone(seed, options):
    edges = np.array(nx.barabasi_albert_graph(2000, 3, seed).edges)
    more = edges[np.random.default_rng(seed).integers(len(edges), size=(2, 2)), [0, 1]]
    before = shoal.detect(edges, seed=seed, **options)
    after, fresh = (
        shoal.detect(np.r_[edges, more], seed=seed, init=init, **options) for init in (before, None)
    )
    assert accuracy(fresh.labels, before.labels) < 0.8
    assert (after.labels != before.labels).sum() <= 4


@each_method
def test_ids_last_through_a_move_a_split_a_merge_and_a_birth(method):
    earlier = np.repeat([70, 70, 50, 51, 30, 10, 90], [12, 8, 12, 8, 10, 10, 3])
    earlier[40] = 10  # this node belongs with 41 to 49
    groups = [range(12), range(12, 20), range(20, 40), range(40, 50), range(50, 60), range(70, 78)]
    edges = [edge for group in groups for edge in clique(group)] + [(0, 12), (1, 20), (41, 70)]
    found = shoal.detect(edges, method, init=partition(earlier)).to_dict()
    wanted = zip(groups, (70, 91, 50, 30, 10, 92), strict=True)
    assert found == {node: label for group, label in wanted for node in group}


@each_method
@pytest.mark.parametrize("count", [1, 7, 600])
def test_a_useless_start_costs_little_modularity(method, count):
    edges, _ = planted(600, 6, 0.08, 0.01)
    start = partition(np.random.default_rng(0).integers(count, size=600))
    fresh, found = (shoal.detect(edges, method, init=init) for init in (None, start))
    assert quality(edges, found)["modularity"] >= quality(edges, fresh)["modularity"] - 0.01


@pytest.mark.parametrize("k", [2, 4, 6])
def test_k_holds_whatever_the_start(k):
    start = partition(np.arange(32) // 8)
    assert len(shoal.detect(cliques(4), k=k, init=start).sizes()) == k


def test_nodes_without_edges_and_ids_as_text():
    start = Partition(np.array(["0", "1", "7"], object), np.array([5, 5, 3]), np.ones(3))
    found = shoal.detect([(0, 1, 1), (7, 7, 0), (8, 8, 0)], init=start)
    assert found.to_dict() == {0: 5, 1: 5, 7: 3, 8: 6}
    assert len(shoal.detect([], init=start)) == 0
    assert len(shoal.detect(cliques(2), init=shoal.detect([])).sizes()) == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "spectral"}, "spectral cannot start from init"),
        ({"method": "greedy"}, "greedy cannot start from init"),
        ({"init": [0, 1]}, "must be a Partition"),
        ({"bipartite": True}, "sides"),
        ({"init": partition([-1, -1, 0])}, "none of this graph's nodes"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(shoal.ShoalError, match=cause):
        shoal.detect([(0, 1)], **{"init": partition([0, 0])} | options)
