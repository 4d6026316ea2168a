"""Bayesian communities: find the block model's mode by merging blocks, then sample around it."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from shoal.algorithms.graph import Graph
from shoal.algorithms.static.bethe import MOST_COMMUNITIES, check_count
from shoal.algorithms.static.blockmodel import Blocks, best_merges, log_posterior, sweep
from shoal.algorithms.static.draws import seeded
from shoal.algorithms.static.modularity import louvain

# By default the chain offers about this many moves, within these bounds on its sweeps.
MOVES, LEAST_SWEEPS, MOST_SWEEPS = 500_000, 40, 20_000
# Marginals come from this many evenly spaced samples at most, holding this many labels in all.
MOST_SAMPLES, MOST_STORED_LABELS = 500, 50_000_000
# Sweeps that settle a partition after merges, and that let order emerge from a random one.
SETTLING_SWEEPS, ORDERING_SWEEPS = 4, 30
# A random start has this many blocks. It finds what modularity cannot, such as two-sided graphs.
RANDOM_BLOCKS = 8
# One step of the search tries this many partners per block, and merges this share of the blocks.
PARTNERS, MERGED_SHARE = 12, 0.2
# The search gives up on fewer blocks after this many steps that bring nothing better.
PATIENCE = 2


class Sampled(NamedTuple):
    """The most probable partition met, and the posterior around it."""

    labels: np.ndarray
    marginals: Any  # a sparse n × K array: the probability of each node in each community
    k: dict[int, float]  # the probability of each number of communities


class Scored(NamedTuple):
    score: float
    labels: np.ndarray


def bayesian(
    graph: Graph, k: int | None = None, seed: int = 0, sweeps: int | None = None
) -> Sampled:
    """Sample partitions of a graph with no isolated nodes or self-loops, into `k` blocks if given.

    Weights count as numbers of edges once scaled to a mean of 1, so their unit does not matter.
    """
    check_count(k or 1)
    graph = graph.reweighted(graph.weights / graph.weights.mean(dtype=np.float64))
    chain = Chain(graph, k, seed)
    best = chain.search()
    sweeps = sweeps or min(max(MOVES // graph.n, LEAST_SWEEPS), MOST_SWEEPS)
    kept = max(1, min(sweeps, MOST_SAMPLES, MOST_STORED_LABELS // graph.n))
    blocks = chain.blocks(best.labels)
    chain.run(blocks, sweeps // 10 + 1)
    samples, counts = [], []
    for length in np.diff(np.arange(kept + 1) * sweeps // kept):
        if 2 * blocks.k > len(blocks.slots) + best.labels.max():  # half the spare slots are gone
            blocks = chain.blocks(blocks.labels)
        counts.append(chain.run(blocks, length))
        samples.append(blocks.labels.astype(np.int16))
        if (score := log_posterior(blocks, blocks.k)) > best.score:
            best = Scored(score, blocks.labels.copy())
    labels = chain.blocks(chain.settle(best.labels).labels).labels
    shares = np.bincount(np.concatenate(counts)) / sweeps
    posterior = {count: share for count, share in enumerate(shares.tolist()) if share}
    return Sampled(labels, _marginals(labels, samples), posterior)


class Chain:
    """The moves of one seeded search on one graph."""

    def __init__(self, graph: Graph, k: int | None, seed: int) -> None:
        self.graph, self.degrees = graph, graph.degrees()
        self.k, self.seed, self.state = k, seed, seeded(seed)

    def blocks(self, labels: np.ndarray) -> Blocks:
        """A partition's counts, under the prior for this chain's K."""
        return Blocks.of(self.graph, labels, self.k or 1)

    def run(
        self, blocks: Blocks, sweeps: int, climb: bool = False, hold: bool = False
    ) -> np.ndarray:
        """Advance `blocks` in place, with K fixed if given or on `hold`. Returns K by sweep."""
        counts, fixed = np.empty(sweeps, np.int64), hold or self.k is not None
        sweep(self.graph, self.degrees, blocks, blocks.k, fixed, climb, self.state, counts)
        return counts

    def settle(self, labels: np.ndarray) -> Scored:
        """Climb from a partition by single moves."""
        blocks = self.blocks(labels)
        self.run(blocks, SETTLING_SWEEPS, climb=True)
        return Scored(log_posterior(blocks, blocks.k), blocks.labels)

    def search(self) -> Scored:
        """The best partition reached from Louvain's, ever finer while that helps, or by chance."""
        graph, least = self.graph, self.k or 1
        if least == 1:
            best = self.settle(np.zeros(graph.n, np.int32))
        else:
            best = self.settle(louvain(graph, least, self.seed, rounds=1))
        # The prior lets no more than about √m blocks stand out.
        most = max(least, min(MOST_COMMUNITIES, 2 * math.isqrt(len(graph.indices))))
        resolution, count = 1.0, 0
        while count < min(most, graph.n):
            labels = louvain(graph, None, self.seed, resolution, rounds=1) % most
            count, resolution = int(labels.max()) + 1, 4 * resolution
            if count < least:
                continue
            found = self.merge_down(labels)
            if found.score > best.score:
                best = found
            elif resolution > 4:
                break
        order = np.random.default_rng(self.seed).permutation(graph.n)
        blocks = self.blocks(order % max(least, RANDOM_BLOCKS))
        self.run(blocks, ORDERING_SWEEPS, hold=True)
        return max(best, self.merge_down(blocks.labels), key=lambda found: found.score)

    def merge_down(self, labels: np.ndarray) -> Scored:
        """Merge and settle in steps; the best partition on the way, or the one with k blocks."""
        best, failures = self.settle(labels), 0
        blocks = self.blocks(best.labels)
        while blocks.k > (self.k or 1) and failures < PATIENCE:
            found = self.settle(self._merged(blocks))
            failures += 1
            if self.k or found.score > best.score:
                best, failures = found, 0
            blocks = self.blocks(found.labels)
        return best

    def _merged(self, blocks: Blocks) -> np.ndarray:
        """Labels after the best few merges of distinct pairs; only one, if it loses."""
        k = blocks.k
        partners, gains = np.empty(k, np.int64), np.empty(k)
        best_merges(blocks, PARTNERS, self.state, partners, gains)
        wanted = min(math.ceil(MERGED_SHARE * k), k - (self.k or 1))
        names, taken = np.arange(k), set[int]()
        for block in np.argsort(-gains, kind="stable").tolist():
            if taken and (len(taken) == 2 * wanted or gains[block] < 0 and not self.k):
                break
            if taken.isdisjoint(pair := (block, int(partners[block]))):
                names[block] = pair[1]
                taken.update(pair)
        return names[blocks.labels]


def _marginals(labels: np.ndarray, samples: list[np.ndarray]) -> Any:
    """Average the samples, with each block standing for the community that it overlaps most."""
    n, k = len(labels), int(labels.max()) + 1
    nodes, others = [], []
    for sample in samples:
        table = np.bincount(sample * np.int64(k) + labels, minlength=(int(sample.max()) + 1) * k)
        renamed = table.reshape(-1, k).argmax(axis=1)[sample]
        nodes.append(np.flatnonzero(renamed != labels))
        others.append(renamed[nodes[-1]])
    strays = np.concatenate(nodes)
    counts = np.concatenate([len(samples) - np.bincount(strays, minlength=n), np.ones(len(strays))])
    cells = np.concatenate([np.arange(n), strays]), np.concatenate([labels, *others])
    return csr_array((counts, cells), shape=(n, k)) / len(samples)
