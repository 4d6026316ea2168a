import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from shoal.algorithms.graph import components, from_edges
from shoal.algorithms.static.coarsen import coarsen
from tests.static.graphs import dense, random_graph, same


@pytest.mark.parametrize("weighted", [False, True])
def test_edges_add_up_as_in_a_dense_matrix(weighted):
    rng = np.random.default_rng(0)
    source, target = rng.integers(20, size=(2, 500))
    weight = rng.random(500) * (rng.random(500) < 0.7) if weighted else None
    expected = np.zeros((22, 22))
    np.add.at(expected, (source, target), weight if weighted else 1)
    expected += expected.T
    graph = from_edges(22, source, target, weight)
    np.testing.assert_allclose(dense(graph), expected, rtol=1e-6)
    np.testing.assert_allclose(graph.degrees(), expected.sum(axis=1), rtol=1e-6)
    assert graph.indices.tolist() == np.nonzero(expected)[1].tolist()


def test_repeats_add_up_to_the_same_bits_in_any_order():
    rng = np.random.default_rng(0)
    weight, ends = rng.lognormal(sigma=8, size=300), np.zeros(300, int)
    sums = {from_edges(2, ends, ends + 1, rng.permutation(weight)).weights[0] for _ in range(20)}
    assert len(sums) == 1


@pytest.mark.parametrize("end", [-1, 3])
def test_an_end_out_of_range_is_refused(end):
    with pytest.raises(IndexError):
        from_edges(3, np.array([0]), np.array([end]))


@pytest.mark.parametrize("seed", range(5))
def test_subgraphs_components_and_coarse_graphs_match_dense_ones(seed):
    graph, rng = random_graph(50, 60, seed), np.random.default_rng(seed)
    matrix, nodes, labels = dense(graph), rng.permutation(50)[:30], rng.integers(4, size=50)
    part = matrix[np.ix_(nodes, nodes)]
    assert (dense(graph.subgraph(nodes)) == part).all()
    assert (dense(graph.subgraph(nodes, loops=False)) == part * (1 - np.eye(30))).all()
    assert same(components(graph), connected_components(matrix)[1])
    inside = matrix * (labels[:, None] == labels)
    assert same(components(graph, labels), connected_components(inside)[1])
    members = np.eye(4)[labels]
    coarse = dense(coarsen(graph, labels.astype(np.int32), 4))
    np.testing.assert_allclose(coarse, members.T @ matrix @ members, rtol=1e-6)
