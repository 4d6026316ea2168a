from collections import Counter
from math import comb, factorial, log

import networkx as nx
import numpy as np
import pytest

import shoal
from shoal.algorithms.scores import accuracy
from shoal.algorithms.static.bayesian import Chain
from shoal.algorithms.static.blockmodel import Blocks, best_merges, log_posterior
from shoal.algorithms.static.draws import seeded
from shoal.api.detect import posterior
from tests.static.graphs import clique, cliques, dense, graph_of, planted, same

TINY = [*clique(range(3)), *clique(range(3, 6)), (2, 3)]


def partitions(n):
    """Every partition of n nodes once, with labels in order of appearance."""
    if n == 0:
        return [()]
    return [(*rest, c) for rest in partitions(n - 1) for c in range(max(rest, default=-1) + 2)]


def weight(adjacency, labels):
    """Prior times marginal likelihood, in factorials, up to a constant of the graph."""
    n, k = len(labels), max(labels) + 1
    members = np.eye(k, dtype=int)[list(labels)]
    sizes, edges = members.sum(axis=0).tolist(), members.T @ adjacency.astype(int) @ members
    rate, result = adjacency.sum() / n**2, 1 / comb(n - 1, k - 1)
    for r, size in enumerate(sizes):
        volume = int(edges[r].sum())
        result *= (
            factorial(size) * size**volume * factorial(size - 1) / factorial(size + volume - 1)
        )
        for s in range(r + 1):
            count, pairs = int(edges[r, s]) // (1 + (r == s)), size * sizes[s] / (1 + (r == s))
            result *= factorial(count) / (1 + rate * pairs) ** (count + 1)
    return result


def exact_posterior(graph, k=None):
    allowed = [z for z in partitions(graph.n) if k in (None, max(z) + 1)]
    weights = np.array([weight(dense(graph), z) for z in allowed])
    return dict(zip(allowed, weights / weights.sum(), strict=True))


def test_the_log_posterior_is_the_formula():
    graph = graph_of(TINY + TINY[:2])
    gaps = [
        log_posterior(Blocks.of(graph, np.array(z)), max(z) + 1) - log(weight(dense(graph), z))
        for z in partitions(6)
    ]
    assert np.ptp(gaps) < 1e-9


def test_a_merge_gains_what_it_claims():
    graph = graph_of(planted(60, 3, 0.4, 0.1)[0])
    blocks, partners, gains = Blocks.of(graph, np.arange(60) % 15), np.empty(15, int), np.empty(15)
    best_merges(blocks, 12, seeded(0), partners, gains)
    for block in range(15):
        merged = Blocks.of(graph, np.where(blocks.labels == block, partners[block], blocks.labels))
        assert log_posterior(merged, 14) - log_posterior(blocks, 15) == pytest.approx(gains[block])


@pytest.mark.parametrize("k", [None, 3])
def test_the_chain_visits_each_partition_as_often_as_enumeration_says(k):
    graph, draws = graph_of(TINY + TINY[:2]), 60_000
    chain, blocks, seen = Chain(graph, k, seed=0), Blocks.of(graph, np.arange(6) % 3), Counter()
    for _ in range(draws):
        chain.run(blocks, 5)
        names = {}
        seen[tuple(names.setdefault(slot, len(names)) for slot in blocks.labels.tolist())] += 1
    exact = exact_posterior(graph, k)
    assert sum(abs(seen[z] / draws - share) for z, share in exact.items()) / 2 < 0.025


def test_the_best_partition_and_the_posterior_of_k_match_enumeration():
    exact, found = exact_posterior(graph_of(TINY)), posterior(TINY, sweeps=200_000)
    assert same(found.partition.labels, max(exact, key=exact.get))
    for k in range(1, 7):
        share = sum(p for z, p in exact.items() if max(z) + 1 == k)
        assert found.k.get(k, 0) == pytest.approx(share, abs=0.01)


def test_a_node_torn_between_two_communities_has_even_marginals():
    edges = [*clique(range(10)), *clique(range(10, 20)), (20, 0), (20, 10), (21, 21)]
    found = posterior(edges, k=2)
    marginals = found.marginals.toarray()
    np.testing.assert_allclose(marginals[20], 0.5, atol=0.1)
    np.testing.assert_allclose(marginals.sum(axis=1), [1] * 21 + [0])
    assert found.partition.confidence[:20].min() > 0.95
    assert found.k == {2: 1}


def test_confidence_foretells_accuracy():
    edges, truth = planted(1000, 2, 0.018, 0.004)
    found = shoal.detect(edges, "bayesian")
    right = accuracy(found.labels, truth[found.nodes])
    assert 0.9 < right < 0.995
    assert found.confidence.mean() == pytest.approx(right, abs=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_random_graph_is_one_community(seed):
    found = posterior(planted(200, 1, 0.05, 0.05, seed)[0], seed=seed)
    assert found.partition.labels.max() == 0
    assert max(found.k, key=found.k.get) == 1


def test_finds_groups_that_link_across_rather_than_within():
    edges, truth = planted(300, 3, 0.005, 0.12)
    assert accuracy(shoal.detect(edges, "bayesian").labels, truth) > 0.98


def test_the_karate_club_has_one_or_two_communities():
    shares = posterior(list(nx.karate_club_graph().edges), sweeps=50_000).k
    assert set(sorted(shares, key=shares.get)[-2:]) == {1, 2}


def test_isolated_nodes_are_certain_of_their_own_community():
    assert (posterior([*cliques(2), (16, 16)]).marginals.toarray()[16] == [0, 0, 1]).all()
    assert posterior([]).marginals.shape == (0, 0)


@pytest.mark.parametrize(("count", "size"), [(60, 3), (30, 4), (100, 3)])
def test_many_small_cliques_stay_whole_when_their_number_is_given(count, size):
    cliques = [set(range(start, start + size)) for start in range(0, count * size, size)]
    edges = [(i, j) for clique in cliques for i in clique for j in clique if i < j]
    assert sorted(shoal.detect(edges, "bayesian", k=count).to_sets(), key=min) == cliques
