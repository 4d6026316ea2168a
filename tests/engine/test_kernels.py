"""The default method's kernels against a few lines of dense NumPy."""

import math

import numpy as np
import pytest
from scipy.special import gammaln, xlogy

from shoal.algorithms.auto import filtering
from shoal.algorithms.auto.beliefs import Beliefs, make_model, workspace
from shoal.algorithms.auto.blocks import Blocks
from shoal.algorithms.auto.evidence import Evidence
from shoal.algorithms.auto.incidence import by_node
from shoal.algorithms.auto.links import links_of
from tests.engine.streams import draw


@pytest.mark.parametrize("k", [2, 3])
def test_the_filter_is_bayes_rule_on_dense_beliefs(k):
    rng, n, drift, lasting = np.random.default_rng(k), 30, 0.05, (1.5, 0.6)
    sizes, ratios, shares = rng.integers(5, 20, k), rng.uniform(2, 6, k), rng.dirichlet([9] * k)
    model, prior = make_model(sizes, ratios, shares, 1.0), sizes / sizes.sum()
    dense = rng.dirichlet([1] * k, n)
    names, odds, jumps = Beliefs.blank(n)
    names[:, :k], odds[:, :k] = np.argsort(-dense) + 1, -np.sort(-dense)
    messages, tallies = np.zeros((n, 4), np.float32), np.zeros((k + 1, filtering.TALLIES), np.int64)
    for clock in range(1, 12):
        edges = draw(rng, np.zeros(n, int), 0.4, 0)
        kinds = rng.integers(3, size=len(edges), dtype=np.uint8)
        tags = np.empty(len(edges), np.int32)
        filtering.temper(kinds, np.zeros(len(edges), np.float32), 1.0, tags)
        nodes, starts, entries = by_node(edges[:, 0] << 32 | edges[:, 1], tags, np.zeros(n, "i4"))
        given = names, odds, jumps, nodes, starts, entries, model, *lasting, drift, 1.0, clock
        stages = filtering.PREDICT | filtering.CORRECT
        filtering.step(*given, messages, stages, 0, len(nodes), tallies, *workspace(k + 1))

        best, dense = dense.argmax(axis=1), (1 - drift) * dense + drift * prior
        sure = dense[np.arange(n), best]
        for (i, j), kind in zip([*edges, *edges[:, ::-1]], [*kinds, *kinds], strict=True):
            ratio = (ratios[best[j]], *lasting)[kind]
            doubt = min((1 - sure[j]) / (k - 1), sure[j])
            dense[i, best[j]] *= (1 + (ratio - 1) * sure[j]) / (1 + (ratio - 1) * doubt)
            dense[i] /= 1 + (ratios - 1) * shares * (kind == 0)
        dense /= dense.sum(axis=1, keepdims=True)
        found = np.take_along_axis(dense, names[:, :k] - 1, axis=1)
        np.testing.assert_allclose(odds[:, :k], found, rtol=5e-3, atol=1e-6)


def fitted(seed):
    rng, labels = np.random.default_rng(seed), np.repeat([0, 1, 2], [10, 15, 20]).astype(np.int32)
    edges = draw(rng, labels, 0.5, 0.1)
    weights = rng.uniform(1, 3, len(edges)).astype(np.float32)
    matrix = np.zeros((45, 45))
    matrix[tuple(edges.T)] = weights
    keys, spans = edges[:, 0] << 32 | edges[:, 1], np.zeros(len(edges), np.uint8)
    return Blocks(Evidence(keys, weights, spans, 45), labels), matrix + matrix.T


@pytest.mark.parametrize("seed", range(3))
def test_the_description_length_is_the_dense_one(seed):
    blocks, matrix = fitted(seed)
    labels, upper = blocks.labels, np.triu_indices(45, 1)
    weights, products = matrix[upper], np.outer(matrix.sum(axis=1), matrix.sum(axis=1))[upper]
    classes = np.where(labels[:, None] == labels, labels + 1, 0)[upper]
    totals = np.bincount(classes, weights)
    means = products * (totals / np.bincount(classes, products))[classes]
    null = products * weights.sum() / products.sum()
    misfit = ((weights - null) ** 2).sum() + (weights[weights > 0] ** 2).mean()
    gain = (xlogy(weights, means) - xlogy(weights, null)).sum() / (misfit / weights.sum())
    assert blocks.gain == pytest.approx(gain, rel=1e-5)
    naming = gammaln(46) - gammaln(np.bincount(labels) + 1).sum() + math.log(math.comb(44, 2) / 2)
    densities = np.log1p(totals[1:] * weights.sum() / (weights**2).sum()).sum() / 2
    assert blocks.saving == pytest.approx(gain - naming - densities, rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_price_of_a_merge_is_the_change_in_description_length(seed):
    blocks, matrix = fitted(seed)
    links = links_of(blocks, blocks.span_support)
    saved = blocks.saved_apart(links.first, links.second, links.weights)
    for a, b, weight, nats in zip(links.first, links.second, links.weights, saved, strict=True):
        merged = Blocks(blocks.evidence, np.where(blocks.labels == b, a, blocks.labels))
        assert weight == pytest.approx(matrix[blocks.labels == a][:, blocks.labels == b].sum())
        assert nats == pytest.approx(blocks.saving - merged.saving)


@pytest.mark.parametrize("count", [1, 3, 400])
def test_links_are_the_dense_sums_between_communities(count):
    rng = np.random.default_rng(count)
    edges, labels = (
        draw(rng, np.zeros(500, int), 0.03, 0),
        rng.integers(count, size=500, dtype="i4"),
    )
    weights = rng.uniform(1, 3, len(edges)).astype(np.float32)
    spans, support = rng.integers(6, size=len(edges), dtype=np.uint8), rng.normal(size=6)
    evidence = Evidence(edges[:, 0] << 32 | edges[:, 1], weights, spans, 500)
    links = links_of(Blocks(evidence, labels[evidence.slots], count), support)
    lasting = weights * support[spans] / evidence.typical
    for found, values in ((links.weights, weights), (links.lasting, lasting)):
        dense, sparse = np.zeros((2, count, count))
        np.add.at(dense, tuple(np.sort(labels[edges]).T), values)
        sparse[links.first, links.second] = found
        np.testing.assert_allclose(sparse, np.triu(dense, 1), rtol=1e-6)


@pytest.mark.parametrize("slots", [40, 4000])
def test_grouping_lists_each_nodes_pairs_in_order(slots):
    edges = draw(np.random.default_rng(0), np.zeros(40, int), 0.06, 0)
    zeros, tags = np.zeros(slots, np.int32), np.arange(len(edges), dtype=np.int32)
    nodes, starts, entries = by_node(edges[:, 0] << 32 | edges[:, 1], tags, zeros)
    assert sorted(nodes) == np.unique(edges).tolist()
    assert not zeros.any()
    for node, start, stop in zip(nodes, starts, starts[1:], strict=False):
        expected = [[sum(pair) - node, tag] for tag, pair in enumerate(edges) if node in pair]
        assert entries[start:stop].tolist() == expected
