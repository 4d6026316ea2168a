"""The communities of one graph, from edges as callers hold them."""

import math
from typing import Any, NamedTuple

import numpy as np

from shoal.algorithms import scores, static
from shoal.algorithms.graph import Graph, from_edges
from shoal.errors import ShoalError
from shoal.state.edges import as_edges
from shoal.state.numbering import index_edges
from shoal.state.partition import Partition

# Graphs hold float32. Weights whose largest lies beyond 2^±this are brought near 1, and none is
# left lighter than LIGHTEST times the largest, so that no sum overflows and no edge vanishes.
WIDEST_EXPONENT, LIGHTEST = 30, 2.0**-60


class Posterior(NamedTuple):
    """What the Bayesian sampler has learned about a graph."""

    partition: Partition
    """The most probable partition. A node's confidence is its marginal for its own community."""
    marginals: Any
    """A SciPy sparse array: the probability of each node (row) in each community (column)."""
    k: dict[int, float]
    """The probability of each number of communities, among the nodes that have a neighbour."""


class _Input(NamedTuple):
    ids: np.ndarray
    graph: Graph
    unit: float  # the caller's weight for a weight of 1 in the graph


def detect(
    edges: Any, method: str = "leiden", k: int | None = None, seed: int = 0, **options: Any
) -> Partition:
    """Find the communities of an undirected graph. A third column holds weights; repeats add up.

    Methods and their options:

        leiden, louvain   resolution (a number or "auto"), rounds
        greedy            resolution
        spectral          matrix, tau, eigenvector
        sdp               rank, sweeps
        bayesian          sweeps

    Given `k`, there are exactly k communities. A node with no neighbour is a community of its
    own, or has label -1 where that would exceed `k`. Only `bayesian` gives a confidence.

    >>> detect([(1, 2), (2, 3), (3, 1), (3, 4), (4, 5), (5, 6), (6, 4)]).to_sets()
    [{1, 2, 3}, {4, 5, 6}]
    """
    return _partition(*_solve(edges, method, k, seed, options))


def posterior(
    edges: Any, k: int | None = None, seed: int = 0, sweeps: int | None = None
) -> Posterior:
    """Run `bayesian`, and return the node marginals and the posterior of K with the partition."""
    from scipy.sparse import csr_array

    ids, found = _solve(edges, "bayesian", k, seed, {"sweeps": sweeps})
    labels, linked, sampled = found
    alone = np.setdiff1d(np.flatnonzero(labels >= 0), linked)
    shape = len(ids), labels.max(initial=-1) + 1
    marginals = csr_array((np.ones(len(alone)), (alone, labels[alone])), shape=shape)
    if sampled is not None:
        cells = sampled.marginals.tocoo()
        marginals += csr_array((cells.data, (linked[cells.row], cells.col)), shape=shape)
    return Posterior(_partition(ids, found), marginals, sampled.k if sampled else {0: 1.0})


def quality(edges: Any, partition: Partition, resolution: float = 1.0) -> dict[str, float]:
    """A partition's modularity, cut, ratio cut and normalised cut on a graph.

    A node that the partition lacks, or leaves at -1, counts as a community of its own.
    """
    ids, graph, unit = _read(edges)
    known = dict(zip(map(str, partition.nodes.tolist()), partition.labels.tolist(), strict=True))
    labels = np.array([known.get(str(node), -1) for node in ids.tolist()], np.int64)
    return {
        "modularity": scores.modularity(graph, labels, resolution),
        "cut": scores.cut(graph, labels) * unit,
        "ratio_cut": scores.ratio_cut(graph, labels) * unit,
        "normalised_cut": scores.normalised_cut(graph, labels),
    }


def _read(edges: Any) -> _Input:
    edges = as_edges(edges)
    ids, source, target = index_edges(edges)
    weight, unit = edges.weight, 1.0
    if weight is not None and weight.any():
        exponent = math.frexp(weight.max())[1] - 1
        if abs(exponent) > WIDEST_EXPONENT:
            unit = 2.0**exponent
            weight = weight / unit
        weight = np.maximum(weight, (weight > 0) * (LIGHTEST * weight.max()))
    return _Input(ids, from_edges(len(ids), source, target, weight), unit)


def _solve(
    edges: Any, method: str, k: int | None, seed: int, options: dict[str, Any]
) -> tuple[np.ndarray, static.Clustering]:
    options = static.check(method, k=k, seed=seed, **options)
    ids, graph, unit = _read(edges)
    if k is not None and k > graph.n > 0:
        raise ShoalError(f"k is {k}, but the graph has only {graph.n} nodes")
    if "tau" in options:
        options["tau"] /= unit
    return ids, static.solve(graph, method, **options)


def _partition(ids: np.ndarray, found: static.Clustering) -> Partition:
    labels, linked, sampled = found
    confidence = np.full(len(ids), np.nan)
    if sampled is not None:
        confidence[linked] = sampled.marginals[np.arange(len(linked)), sampled.labels]
    return Partition(ids, labels.astype(np.int64), confidence)
