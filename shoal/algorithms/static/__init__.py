"""Communities of one graph: every method behind one call, which copes with any graph."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal.algorithms.graph import Graph
from shoal.algorithms.static import bayesian, greedy, modularity, sdp, spectral
from shoal.algorithms.static.options import checked
from shoal.errors import ShoalError


class Method(NamedTuple):
    """A function of (graph, k, seed, **options), its options, and what it reads of a graph."""

    solve: Callable[..., Any]
    options: tuple[str, ...]
    reads_loops: bool
    reads_arcs: bool = False


METHODS = {
    "leiden": Method(modularity.leiden, ("resolution", "rounds", "init"), True, True),
    "louvain": Method(modularity.louvain, ("resolution", "rounds", "init"), True, True),
    "greedy": Method(greedy.greedy, ("resolution",), True, True),
    "spectral": Method(spectral.spectral, ("matrix", "tau", "eigenvector"), False),
    "sdp": Method(sdp.sdp, ("rank", "sweeps"), False),
    "bayesian": Method(bayesian.bayesian, ("sweeps",), False),
}


class Clustering(NamedTuple):
    """Every node's label, the nodes that have a neighbour, and their posterior if sampled."""

    labels: np.ndarray
    linked: np.ndarray
    sampled: bayesian.Sampled | None


def cluster(
    graph: Graph, method: str, k: int | None = None, seed: int = 0, **options: Any
) -> np.ndarray:
    """Label the nodes from 0 up, as int32. Given `k`, there are exactly min(k, n) communities.

    A node with no neighbour is a community of its own, or -1 where that would exceed `k`.
    """
    return solve(graph, method, k, seed, **options).labels


def solve(
    graph: Graph,
    method: str,
    k: int | None = None,
    seed: int = 0,
    skews: np.ndarray | None = None,
    **options: Any,
) -> Clustering:
    """`cluster`, with all that the method has found out. `skews` are as in `scores.modularity`."""
    options = check(method, k=k, seed=seed, **options)
    k = options.pop("k", None)
    mask, chosen, sampled = graph.linked(), METHODS[method], None
    linked, alone, part = mask.nonzero()[0], (~mask).nonzero()[0], graph
    if len(alone) or (not chosen.reads_loops and graph.has_loops()):
        part = graph.subgraph(linked, chosen.reads_loops)
    for name, values in (("skews", skews), ("init", options.get("init"))):
        if values is not None:
            options[name] = values[linked]
    found = chosen.solve(part, k and min(k, part.n), **options) if part.n else linked
    if isinstance(found, bayesian.Sampled):
        sampled, found = found, found.labels
    if not len(alone):
        return Clustering(found.astype(np.int32, copy=False), linked, sampled)
    labels, count = np.full(graph.n, -1, np.int32), int(found.max(initial=-1)) + 1
    alone = alone if k is None else alone[: k - count]
    labels[linked], labels[alone] = found, count + np.arange(len(alone))
    return Clustering(labels, linked, sampled)


def check(method: str, **options: Any) -> dict[str, Any]:
    """Refuse an unknown method or a bad option by name, and return the options that are set."""
    if not isinstance(method, str) or method not in METHODS:
        raise ShoalError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    return checked(method, METHODS[method].options, options)
