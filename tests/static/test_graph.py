import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from shoal.algorithms import threads
from shoal.algorithms.connectivity import components
from shoal.algorithms.graph import from_edges
from shoal.algorithms.static.coarsen import coarsen
from shoal.state.edges import as_edges
from shoal.state.numbering import index_edges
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


@pytest.mark.parametrize("count", [1, 7, 300])
def test_threads_coarsen_as_a_dense_product_does(monkeypatch, count):
    monkeypatch.setattr(threads, "LEAST_SHARED_WORK", 1)
    monkeypatch.setattr(threads, "thread_count", lambda: 5)
    graph = random_graph(300, 3000, count)
    labels = np.random.default_rng(0).integers(count, size=300, dtype=np.int32)
    members = np.eye(count)[labels]
    expected = members.T @ dense(graph) @ members
    np.testing.assert_allclose(dense(coarsen(graph, labels, count)), expected, rtol=1e-6)


@pytest.mark.parametrize("seed", range(30))
def test_the_pieces_of_labels_are_those_of_scipy(seed):
    graph = random_graph(200, 100 + 30 * seed, seed)
    labels = np.random.default_rng(seed).integers(3, size=200)
    inside = dense(graph) * (labels[:, None] == labels)
    assert components(graph, labels).tolist() == connected_components(inside)[1].tolist()


@pytest.mark.parametrize(("step", "shift"), [(1, 0), (3, 7), (1, -5), (10**12, 0)])
def test_nodes_are_numbered_in_order_however_sparse_their_ids(step, shift):
    edges = np.random.default_rng(0).integers(100, size=(80, 2)) * step + shift
    ids, source, target = index_edges(as_edges(edges))
    expected, places = np.unique(edges, return_inverse=True)
    assert ids.tolist() == expected.tolist()
    assert np.column_stack([source, target]).tolist() == places.reshape(-1, 2).tolist()
