import networkx as nx
import numpy as np
import pytest
from sklearn.cluster import KMeans

import shoal
from shoal.algorithms.scores import accuracy
from shoal.algorithms.static.bethe import count_communities
from shoal.algorithms.static.eigen import leading
from shoal.algorithms.static.kmeans import kmeans
from shoal.algorithms.static.spectral import MATRICES, embed
from tests.static.graphs import clique, cliques, dense, graph_of, planted, random_graph, same


def dense_operator(adjacency, matrix, tau):
    degrees = adjacency.sum(axis=1)
    if matrix in ("adjacency", "combinatorial"):
        return adjacency - np.diag(degrees) * (matrix == "combinatorial")
    masses = degrees + (tau if matrix == "regularised" else 0)
    return adjacency / np.sqrt(np.outer(masses, masses))


@pytest.mark.parametrize("matrix", MATRICES)
@pytest.mark.parametrize(("n", "count"), [(5, 5), (9, 2), (200, 1), (200, 6), (200, 30)])
def test_eigenpairs_match_lapack(matrix, n, count):
    graph = random_graph(n, 6 * n, seed=n)
    operator = dense_operator(dense(graph), matrix, tau=2)
    values, vectors = embed(graph, count, 2, matrix, tolerance=1e-4)
    error = 2e-4 * np.abs(operator).sum(axis=1).max()
    np.testing.assert_allclose(values, np.linalg.eigvalsh(operator)[::-1][:count], atol=error)
    np.testing.assert_allclose(operator @ vectors, vectors * values, atol=error)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(count), atol=1e-4)


def test_finds_every_copy_of_a_repeated_eigenvalue():
    graph = graph_of([edge for c in range(30) for edge in clique(range(5 * c, 5 * c + 5))])
    np.testing.assert_allclose(leading(graph, 12).values, 4, rtol=1e-3)


def test_a_warm_start_needs_no_filtering():
    graph = graph_of(planted(300, 3, 0.1, 0.02)[0])
    values, vectors = embed(graph, 3, tolerance=1e-4)
    np.testing.assert_allclose(embed(graph, 3, start=vectors, products=0).values, values, atol=1e-4)


@pytest.mark.parametrize("matrix", MATRICES)
def test_every_matrix_recovers_clear_communities(matrix):
    edges, truth = planted(300, 3, 0.25, 0.02)
    assert accuracy(shoal.detect(edges, "spectral", 3, matrix=matrix).labels, truth) == 1


def test_fiedler_bisection_matches_networkx():
    graph = nx.karate_club_graph()
    found = shoal.detect(graph, "spectral", matrix="combinatorial", eigenvector=2)
    assert same(found.labels, nx.fiedler_vector(graph, seed=0) > 0)


def test_fiedler_bisection_parts_two_components():
    edges = clique(range(20)) + clique(range(20, 27))
    for seed in range(10):
        found = shoal.detect(edges, "spectral", seed=seed, matrix="combinatorial", eigenvector=2)
        assert same(found.labels, np.arange(27) < 20)


def test_a_higher_eigenvector_sees_past_geometry():
    n = 600
    place, truth = np.random.default_rng(0).random(n), np.arange(n) % 2
    apart = 0.5 - np.abs(np.abs(place[:, None] - place) - 0.5)
    edges = np.argwhere(np.triu(apart < np.where(truth[:, None] == truth, 0.1, 0.03), 1))
    right = {
        order: accuracy(shoal.detect(edges, "spectral", eigenvector=order).labels, truth)
        for order in range(2, 9)
    }
    assert right[2] < 0.6
    assert max(right.values()) > 0.95


@pytest.mark.parametrize("k", [1, 2, 7, 20])
def test_the_bethe_hessian_counts_planted_communities(k):
    graph = graph_of(planted(1000, k, 10 * k / 1000, 0.002)[0])
    assert count_communities(graph) == k


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 3, "eigenvector": 2}, "k cannot be 3"),
        ({"eigenvector": 99}, "no eigenvector 99"),
        ({"matrix": "adjacency", "tau": 1}, "tau applies"),
    ],
)
def test_options_that_conflict_are_refused(options, message):
    with pytest.raises(shoal.ShoalError, match=message):
        shoal.detect(cliques(2), "spectral", **options)


@pytest.mark.parametrize("method", ["spectral", "sdp", "bayesian"])
def test_too_many_communities_are_refused_at_once(method):
    with pytest.raises(shoal.ShoalError, match="at most 1,000 communities"):
        shoal.detect([(node, node + 1) for node in range(3000)], method, k=2000)


@pytest.mark.parametrize("n", [300, 6000])
def test_kmeans_is_as_tight_as_scikit_learn(n):
    rng = np.random.default_rng(n)
    points = rng.normal(size=(12, 5))[rng.integers(12, size=n)] + 0.4 * rng.normal(size=(n, 5))
    labels = kmeans(points, 12)
    cost = sum(((p - p.mean(axis=0)) ** 2).sum() for p in (points[labels == c] for c in range(12)))
    assert cost <= 1.02 * KMeans(12, n_init=10, random_state=0).fit(points).inertia_


def test_kmeans_fills_every_cluster_when_points_coincide():
    assert set(kmeans(np.ones((10, 2)), 4)) == {0, 1, 2, 3}
