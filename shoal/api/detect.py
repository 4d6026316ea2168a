"""The communities of one graph, from edges as callers hold them."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from shoal.algorithms import scores, static
from shoal.algorithms.graph import Graph, from_edges, skews_of
from shoal.errors import ShoalError
from shoal.state.edges import as_edges
from shoal.state.numbering import index_edges, index_modes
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
    skews: np.ndarray | None  # each node's weight out less its weight in, if edges have a direction
    side: np.ndarray | None


def detect(
    edges: Any,
    method: str = "leiden",
    k: int | None = None,
    seed: int = 0,
    *,
    directed: bool = False,
    bipartite: bool | None = None,
    init: Partition | None = None,
    **options: Any,
) -> Partition:
    """Find the communities of a graph. A third column holds weights; repeats add up.

    Methods and their options:

        leiden, louvain   resolution (a number or "auto"), rounds
        greedy            resolution
        spectral          matrix, tau, eigenvector
        sdp               rank, sweeps
        bayesian          sweeps

    Given `k`, there are exactly k communities. A node with no neighbour is a community of its
    own, or has label -1 where that would exceed `k`. Only `bayesian` gives a confidence.

    The three modularity methods can keep a -> b apart from b -> a (`directed`), or sources apart
    from targets (`bipartite`). Given an earlier Partition as `init`, `leiden` and `louvain` keep
    its ids, and change it only where the graph clearly asks for that.

    >>> detect([(1, 2), (2, 3), (3, 1), (3, 4), (4, 5), (5, 6), (6, 4)]).to_sets()
    [{1, 2, 3}, {4, 5, 6}]
    """
    options = static.check(method, k=k, seed=seed, **options)
    check_use(method, directed, bipartite, init)
    given = _read(edges, directed, bipartite)
    if init is None:
        return _partition(given, _solve(given, method, options))
    if len(init) and (init.side is None) != (given.side is None):
        raise ShoalError("init must have sides if the graph is bipartite, and only then")
    earlier = _labels_in(init, given)
    if len(init) and len(earlier) and earlier.max() < 0:
        raise ShoalError("init gives a community to none of this graph's nodes")
    found = _solve(given, method, options | {"init": earlier})
    labels = _with_earlier_ids(found.labels, earlier, int(init.labels.max(initial=-1)) + 1)
    return _partition(given, found._replace(labels=labels))


def posterior(
    edges: Any, k: int | None = None, seed: int = 0, sweeps: int | None = None
) -> Posterior:
    """Run `bayesian`, and return the node marginals and the posterior of K with the partition."""
    options, given = static.check("bayesian", k=k, seed=seed, sweeps=sweeps), _read(edges)
    labels, linked, sampled = found = _solve(given, "bayesian", options)
    alone = np.setdiff1d(np.flatnonzero(labels >= 0), linked)
    shape = len(labels), labels.max(initial=-1) + 1
    marginals = csr_array((np.ones(len(alone)), (alone, labels[alone])), shape=shape)
    if sampled is not None:
        cells = sampled.marginals.tocoo()
        marginals += csr_array((cells.data, (linked[cells.row], cells.col)), shape=shape)
    return Posterior(_partition(given, found), marginals, sampled.k if sampled else {0: 1.0})


def quality(
    edges: Any, partition: Partition, resolution: float = 1.0, *, directed: bool = False
) -> dict[str, float]:
    """A partition's modularity, cut, ratio cut and normalised cut on a graph.

    The graph has two modes if the partition has sides. Only modularity heeds sides or direction.
    A node that the partition lacks, or leaves at -1, counts as a community of its own.
    """
    given = _read(edges, directed, partition.side is not None)
    graph, labels = given.graph, _labels_in(partition, given)
    return {
        "modularity": scores.modularity(graph, labels, resolution, given.skews),
        "cut": scores.cut(graph, labels) * given.unit,
        "ratio_cut": scores.ratio_cut(graph, labels) * given.unit,
        "normalised_cut": scores.normalised_cut(graph, labels),
    }


def check_use(method: str, directed: Any, bipartite: Any, init: Any) -> None:
    """Refuse, before any work, what the method would have to ignore."""
    for name, value in (("directed", directed), ("bipartite", bipartite)):
        if not isinstance(value, bool | np.bool_ | None):
            raise ShoalError(f"{name} must be True or False, not {value!r}")
        if value and not static.METHODS[method].reads_arcs:
            able = [other for other, entry in static.METHODS.items() if entry.reads_arcs]
            raise ShoalError(f"{method} cannot read a {name} graph; use one of {', '.join(able)}")
    if init is None:
        return
    if "init" not in static.METHODS[method].options:
        raise ShoalError(f"{method} cannot start from init; use leiden or louvain")
    if not isinstance(init, Partition):
        raise ShoalError(f"init must be a Partition, not {type(init).__name__}")


def _read(edges: Any, directed: bool = False, bipartite: bool | None = None) -> _Input:
    edges = as_edges(edges, directed, bipartite)
    if edges.removed is not None and edges.removed.any():
        raise ShoalError(
            "these edges hold removals, so they are not one graph: "
            "give the edges that remain, or follow them with a tracker that is lasting"
        )
    ids, source, target, side = index_modes(edges) if bipartite else (*index_edges(edges), None)
    weight, unit = edges.weight, 1.0
    if weight is not None and weight.any():
        exponent = math.frexp(weight.max())[1] - 1
        if abs(exponent) > WIDEST_EXPONENT:
            unit = 2.0**exponent
            weight = weight / unit
        weight = np.maximum(weight, (weight > 0) * (LIGHTEST * weight.max()))
    graph = from_edges(len(ids), source, target, weight)
    skews = skews_of(len(ids), source, target, weight) if directed or bipartite else None
    return _Input(ids, graph, unit, skews, side)


def _solve(given: _Input, method: str, options: dict[str, Any]) -> static.Clustering:
    if options.get("k", 0) > given.graph.n > 0:
        raise ShoalError(f"k is {options['k']}, but the graph has only {given.graph.n} nodes")
    if "tau" in options:
        options["tau"] /= given.unit
    return static.solve(given.graph, method, skews=given.skews, **options)


def _labels_in(partition: Partition, given: _Input) -> np.ndarray:
    """The label that a partition has for each node, or -1. An integer and its text are one id."""

    def keys(ids: np.ndarray, side: np.ndarray | None) -> Iterable[Any]:
        names = map(str, ids.tolist())
        return names if side is None else zip(side.tolist(), names, strict=True)

    known = dict(zip(keys(partition.nodes, partition.side), partition.labels.tolist(), strict=True))
    return np.array([known.get(key, -1) for key in keys(given.ids, given.side)], np.int64)


def _with_earlier_ids(labels: np.ndarray, earlier: np.ndarray, first_new: int) -> np.ndarray:
    """Rename communities so that the most nodes keep their label. The others get unused ids."""
    ids, both = np.full(labels.max(initial=-1) + 1, -1), (labels >= 0) & (earlier >= 0)
    if both.any():
        matches = scores.best_matching(scores.overlaps(labels[both], earlier[both]))
        ids[np.unique(labels[both])] = np.append(np.unique(earlier[both]), -1)[matches]
    ids[ids < 0] = first_new + np.arange((ids < 0).sum())
    return np.append(ids, -1)[labels]


def _partition(given: _Input, found: static.Clustering) -> Partition:
    labels, linked, sampled = found
    confidence = np.full(len(labels), np.nan)
    if sampled is not None:
        confidence[linked] = sampled.marginals[np.arange(len(linked)), sampled.labels]
    return Partition(given.ids, labels.astype(np.int64), confidence, given.side)
