import numpy as np
import pytest

import shoal
from shoal.algorithms.connectivity import components
from shoal.algorithms.scores import accuracy, modularity
from shoal.algorithms.simulation import Model, Simulation
from shoal.algorithms.static import cluster, greedy
from shoal.algorithms.static.descent import descend
from shoal.algorithms.static.draws import seeded
from shoal.algorithms.static.modularity import leiden, louvain
from shoal.algorithms.static.moves import move_nodes
from shoal.algorithms.static.refinement import BROAD, FINE, refine
from shoal.algorithms.static.resolution import estimate_resolution
from shoal.algorithms.static.visits import CACHED_NODES
from tests.static.graphs import cliques, dense, graph_of, planted, random_graph, same


def dense_greedy(matrix, resolution, k=None):
    labels = np.arange(len(matrix))
    while len(names := np.unique(labels)) > (k or 1):
        members = (labels[:, None] == names).astype(float)
        links = members.T @ matrix @ members
        gains = links - resolution * np.outer(links.sum(0), links.sum(0)) / links.sum()
        gains[np.tril(np.ones_like(links, bool)) | (links == 0)] = -np.inf
        if k is None and gains.max() <= 0:
            break
        keep, drop = np.unravel_index(gains.argmax(), gains.shape)
        labels[labels == names[drop]] = names[keep]
    return labels


@pytest.mark.parametrize(("resolution", "k"), [(1, None), (2.5, None), (1, 2), (1, 30)])
def test_greedy_makes_the_merges_of_an_exhaustive_search(resolution, k):
    for seed in range(5):
        graph = random_graph(120, 700, seed)
        found = cluster(graph, "greedy", k, resolution=resolution)
        assert same(found, dense_greedy(dense(graph), resolution, k))


def test_greedy_refuses_a_graph_past_its_limit(monkeypatch):
    monkeypatch.setattr(greedy, "MOST_NODES", 10)
    with pytest.raises(shoal.ShoalError, match="at most 10 nodes.*leiden"):
        shoal.detect(cliques(2), "greedy")


@pytest.mark.parametrize("seed", range(5))
def test_local_moves_gain_what_they_report(seed):
    graph = random_graph(80, 300, seed)
    labels = np.random.default_rng(seed).integers(5, size=80, dtype=np.int32)
    before = modularity(graph, labels, 1.3)
    gain = move_nodes(graph, graph.degrees(), labels, 1.3, seeded(seed))
    assert gain > 0.1
    assert modularity(graph, labels, 1.3) - before == pytest.approx(gain, abs=1e-5)


def test_leidens_communities_are_connected():
    for seed in range(60):
        graph = random_graph(300, 400 + 10 * seed, seed)
        start = np.random.default_rng(seed).integers(-1, 3, size=300)
        for labels in (leiden(graph, seed=seed), leiden(graph, None, seed, 0.5, 1, init=start)):
            assert same(labels, components(graph, labels))


def test_leidens_communities_are_connected_given_k():
    for seed in range(20):
        graph = random_graph(200, 300, seed)
        pieces = components(graph)
        graph = graph.subgraph(np.flatnonzero(pieces == np.bincount(pieces).argmax()))
        assert components(graph, leiden(graph, 2 + seed, seed)).max() == 1 + seed


@pytest.mark.parametrize("method", [louvain, leiden])
def test_earlier_labels_are_improved_and_not_written_to(method):
    graph = random_graph(300, 900, 0)
    start = leiden(graph, rounds=10)
    start.setflags(write=False)
    assert modularity(graph, method(graph, rounds=1, init=start)) >= modularity(graph, start)


@pytest.mark.parametrize("method", ["louvain", "leiden", "greedy"])
def test_an_estimated_resolution_parts_what_modularity_lumps(method):
    edges, truth = cliques(40, size=4), np.arange(160) // 4
    assert shoal.detect(edges, method).labels.max() < 30
    assert same(shoal.detect(edges, method, resolution="auto").labels, truth)
    assert accuracy(shoal.detect(edges, method, resolution=4).labels, truth) == 1


def test_the_estimated_resolution_is_the_planted_models():
    inside, between, k = 0.2, 0.02, 5
    edges, truth = planted(1000, k, inside, between)
    expected = (inside - between) / np.log(inside / between) * k / (inside + (k - 1) * between)
    assert estimate_resolution(graph_of(edges), truth) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("grain", [FINE, BROAD])
@pytest.mark.parametrize("seed", range(5))
def test_refined_parts_are_connected_and_stay_inside_their_communities(seed, grain):
    graph = random_graph(200, 800, seed)
    labels = np.random.default_rng(seed).integers(3, size=200, dtype=np.int32)
    parts = refine(graph, graph.degrees(), labels, 1.0, grain, seeded(seed))
    assert (labels[parts] == labels).all()
    assert same(parts, components(graph, parts))
    assert modularity(graph, parts) > modularity(graph, np.arange(200)) + 0.05


@pytest.mark.parametrize("grain", [None, FINE, BROAD])
@pytest.mark.parametrize("seed", range(5))
def test_a_descent_gains_what_it_reports(seed, grain):
    graph, labels, state = random_graph(400, 900, seed), np.arange(400, dtype=np.int32), seeded(0)
    move_nodes(graph, graph.degrees(), labels, 0.8, state)
    before = modularity(graph, labels, 0.8)
    gain = sum(descend(graph, graph.degrees(), labels, 0.8, state, grain))
    assert gain > 0.01
    assert modularity(graph, labels, 0.8) - before == pytest.approx(gain, abs=1e-5)


@pytest.mark.parametrize("method", ["louvain", "leiden"])
def test_a_graph_too_large_for_the_cache_gives_its_planted_communities(method):
    simulation = Simulation(Model.planted(CACHED_NODES + 1000, 60, degree=20, mixing=0.2), 0)
    found = shoal.detect(next(simulation), method)
    assert accuracy(found.labels, simulation.labels[found.nodes]) > 0.95


@pytest.mark.parametrize("method", [louvain, leiden])
@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_extreme_resolutions_give_the_components_or_single_nodes(method, scale):
    graph = random_graph(100, 150, 0)
    graph = graph.reweighted(graph.weights * scale)
    assert same(method(graph, resolution=1e-300), components(graph))
    for start in (None, np.zeros(100, int)):
        labels = method(graph, resolution=1e300, init=start)[graph.linked()]
        assert len(set(labels.tolist())) == len(labels)
