"""Directed and bipartite modularity, against NetworkX, scikit-network and dense NumPy."""

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from sknetwork.clustering import Louvain, get_modularity

import shoal
from shoal.algorithms.graph import from_edges, skews_of
from shoal.algorithms.scores import accuracy, modularity
from shoal.algorithms.static.descent import descend
from shoal.algorithms.static.draws import seeded
from shoal.algorithms.static.moves import move_nodes
from shoal.algorithms.static.refinement import FINE
from shoal.algorithms.static.resolution import estimate_resolution
from shoal.api.detect import quality

each_method = pytest.mark.parametrize("method", ["leiden", "louvain"])
each_seed = pytest.mark.parametrize("seed", range(3))


def lopsided(rows, columns, seed, k=5, inside=5.0):
    """A weighted matrix with planted blocks, whose rows' and columns' sums are unrelated."""
    random = np.random.default_rng(seed)
    same = np.arange(rows)[:, None] % k == np.arange(columns) % k
    rates = np.outer(random.lognormal(0, 1, rows), random.lognormal(0, 1, columns))
    return sparse.csr_matrix(random.poisson(0.02 * rates * np.where(same, inside, 1)) * 1.0)


@each_seed
def test_directed_scores_are_those_of_networkx(seed):
    graph = nx.from_scipy_sparse_array(lopsided(100, 100, seed), create_using=nx.DiGraph)
    found = shoal.detect(graph, directed=True)
    wanted = nx.community.modularity(graph, found.to_sets(), resolution=1.4)
    assert quality(graph, found, 1.4, directed=True)["modularity"] == pytest.approx(wanted)


@each_method
@each_seed
def test_directed_search_is_as_good_as_the_peers(method, seed):
    matrix = lopsided(200, 200, seed, inside=1.5)
    graph = nx.from_scipy_sparse_array(matrix, create_using=nx.DiGraph)
    own, blind = (
        get_modularity(matrix, shoal.detect(matrix, method, directed=directed).labels)
        for directed in (True, False)
    )
    peer = nx.community.modularity(graph, nx.community.louvain_communities(graph, seed=seed))
    assert own >= max(peer, get_modularity(matrix, Louvain().fit_predict(matrix))) - 0.005
    assert own > blind


@each_method
@each_seed
def test_bipartite_search_and_scores_against_scikit_network(method, seed):
    matrix = lopsided(250, 120, seed)
    found = shoal.detect(matrix, method, bipartite=True)
    assert found.side.tolist() == ["source"] * 250 + ["target"] * 120
    assert found.nodes.tolist() == [*range(250), *range(120)]
    arcs = sparse.bmat([[None, matrix], [sparse.csr_matrix((120, 250)), None]], "csr")
    own, peer = get_modularity(arcs, found.labels), Louvain().fit(matrix)
    assert quality(matrix, found)["modularity"] == pytest.approx(own)
    assert own >= get_modularity(arcs, np.r_[peer.labels_row_, peer.labels_col_]) - 0.003


@each_seed
def test_the_gains_that_moves_report_are_directed_gains(seed):
    arcs = lopsided(150, 150, seed).tocoo()
    graph, skews = (make(150, arcs.row, arcs.col, arcs.data) for make in (from_edges, skews_of))
    labels, state, matrix = np.arange(150, dtype=np.int32), seeded(seed), arcs.toarray()
    surplus = matrix - 1.2 * np.outer(matrix.sum(1), matrix.sum(0)) / matrix.sum()
    gain = move_nodes(graph, graph.degrees(), labels, 1.2, state, skews=skews)
    gain += sum(descend(graph, graph.degrees(), labels, 1.2, state, FINE, skews))
    after = surplus[labels[:, None] == labels].sum() / matrix.sum()
    assert gain == pytest.approx(after - surplus.trace() / matrix.sum(), abs=1e-5)
    assert modularity(graph, labels, 1.2, skews) == pytest.approx(after)


def test_greedy_makes_the_merges_of_networkx():
    matrix = lopsided(80, 80, 0)
    matrix.data *= np.random.default_rng(0).uniform(1, 2, matrix.nnz)  # no ties
    matrix.setdiag(0)
    matrix.eliminate_zeros()
    graph = nx.from_scipy_sparse_array(matrix, create_using=nx.DiGraph)
    wanted = nx.community.greedy_modularity_communities(graph, "weight")
    assert set(map(frozenset, shoal.detect(graph, "greedy", directed=True).to_sets())) == set(
        wanted
    )


def test_the_estimated_resolution_expects_no_edge_within_a_side():
    sides, groups = np.repeat([0, 1], [60, 600]), np.arange(660) % 3
    chance = np.where(groups[:, None] == groups, 0.6, 0.15) * (sides[:, None] < sides)
    arcs = np.nonzero(np.random.default_rng(0).random(chance.shape) < chance)
    found = estimate_resolution(from_edges(660, *arcs), groups, skews_of(660, *arcs))
    assert found == pytest.approx(1.5 / np.log(4), rel=0.03)


@each_method
@pytest.mark.parametrize("options", [{}, {"k": 3}, {"resolution": "auto"}], ids=str)
def test_the_same_id_on_two_sides_is_two_nodes(method, options):
    edges = [(f"n{u}", f"n{v}") for u in range(30) for v in range(30) if (u + 1) % 3 == v % 3]
    found = shoal.detect([*edges, ("n0", "n0")], method, bipartite=True, **options)
    truth = [(int(node[1:]) + (side == "source")) % 3 for side, node in found.to_dict()]
    assert len(found) == 60 and accuracy(found.labels, truth) == 1


@pytest.mark.parametrize("kind", ["directed", "bipartite"])
def test_the_order_of_arcs_has_no_effect(kind):
    random = np.random.default_rng(0)
    rows = list(zip(*random.integers(60, size=(2, 900)).tolist(), random.random(900), strict=True))
    forward, backward = (shoal.detect(r, **{kind: True}).to_dict() for r in (rows, rows[::-1]))
    assert forward == backward
    assert len(shoal.detect([], **{kind: True})) == 0


@pytest.mark.parametrize("method", ["spectral", "sdp", "bayesian"])
@pytest.mark.parametrize("kind", ["directed", "bipartite"])
def test_other_methods_refuse(method, kind):
    with pytest.raises(shoal.ShoalError, match=f"{method} cannot read a {kind} graph.*leiden"):
        shoal.detect([(1, 2)], method, **{kind: True})


def test_removals_and_unasked_modes_are_refused():
    with pytest.raises(shoal.ShoalError, match="removals"):
        shoal.detect({"source": [1, 1], "target": [2, 2], "op": ["add", "remove"]})
    with pytest.raises(shoal.ShoalError, match="bipartite"):
        shoal.detect({"user_id": [1, 2], "item_id": [2, 1]})


@pytest.mark.parametrize("method", ["leiden", "louvain", "greedy"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (7, 5), (40, 90)], ids=str)
def test_a_complete_two_mode_graph_is_one_community(method, shape):
    assert len(shoal.detect(sparse.csr_array(np.ones(shape)), method, bipartite=True).sizes()) == 1
