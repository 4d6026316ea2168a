"""Louvain and Leiden: local moves on ever coarser graphs."""

from collections.abc import Callable
from functools import partial

import numpy as np

from shoal.algorithms.arrays import renumber
from shoal.algorithms.connectivity import components
from shoal.algorithms.graph import Graph
from shoal.algorithms.scores import modularity
from shoal.algorithms.static.coarsen import coarsen, summed
from shoal.algorithms.static.descent import descend
from shoal.algorithms.static.draws import seeded
from shoal.algorithms.static.greedy import merge
from shoal.algorithms.static.moves import move_nodes
from shoal.algorithms.static.refinement import BROAD, FINE
from shoal.algorithms.static.resolution import with_estimated_resolution
from shoal.algorithms.static.revision import revise, settle

# Left to itself, Leiden goes another round while the last gained this much modularity.
WORTH_A_ROUND, WORTH_A_SMALL_ROUND, MOST_ROUNDS = 1e-2, 5e-4, 8
# Graphs of fewer stored entries than this have a few deep local optima, and cost next to nothing.
# They get finer rounds and more, and are solved afresh as often as fits in so many entries.
SMALL_ENTRIES, MOST_RESTARTS = 16_000, 10
# To keep earlier communities, a result may have this much less modularity than a fresh one.
MOST_FORGONE = 0.01

Search = Callable[
    [Graph, np.ndarray, np.ndarray | None, np.ndarray, float, int | None, np.ndarray], np.ndarray
]


def louvain(
    graph: Graph,
    k: int | None = None,
    seed: int = 0,
    resolution: float | str = 1.0,
    rounds: int | None = None,
    skews: np.ndarray | None = None,
    init: np.ndarray | None = None,
) -> np.ndarray:
    """Louvain's communities (Blondel et al. 2008), with local moves again on the way back.

    `rounds` fixes the effort: that many descents. `init` has earlier labels (-1 for none), which
    are changed as little as may be. `skews` are as in `scores.modularity`.
    """
    return _maximise(_louvain, graph, k, seed, resolution, rounds, skews, init)


def leiden(
    graph: Graph,
    k: int | None = None,
    seed: int = 0,
    resolution: float | str = 1.0,
    rounds: int | None = None,
    skews: np.ndarray | None = None,
    init: np.ndarray | None = None,
) -> np.ndarray:
    """Leiden's communities (Traag et al. 2019), each connected. Options are as for `louvain`."""
    return _maximise(_leiden, graph, k, seed, resolution, rounds, skews, init)


def _maximise(
    search: Search,
    graph: Graph,
    k: int | None,
    seed: int,
    resolution: float | str,
    rounds: int | None,
    skews: np.ndarray | None,
    init: np.ndarray | None,
) -> np.ndarray:
    degrees, state = graph.degrees(), seeded(seed)
    restarts = 1 if rounds else min(MOST_RESTARTS, SMALL_ENTRIES // (len(graph.indices) + 1))

    def once(value: float, first: np.ndarray | None = None) -> np.ndarray:
        def run(value: float, first: np.ndarray | None = None) -> np.ndarray:
            labels = _starting_labels(graph.n, first)
            return search(graph, degrees, skews, labels, value, rounds, state)

        labels = run(value, first)
        if k is None or graph.n == 0:
            return labels
        finer = value
        while labels.max() + 1 < min(k, graph.n):
            finer *= 2
            labels = run(finer)
        return _merge_down(graph, degrees, skews, labels, k, value, state)

    def best(value: float) -> np.ndarray:
        score = partial(modularity, graph, resolution=value, skews=skews)
        tries = (once(value) for _ in range(restarts))
        fresh = max(tries, key=score) if restarts > 1 else once(value)
        if init is None:
            return fresh
        earlier, least = _starting_labels(graph.n, init), score(fresh) - MOST_FORGONE
        kept = revise(graph, degrees, skews, earlier, fresh, value, state, k is not None)
        if score(kept) >= least and (k is None or kept.max() == fresh.max()):
            return kept
        warm = once(value, kept)
        return warm if score(warm) >= least else fresh

    return with_estimated_resolution(graph, resolution, best, skews)


def _starting_labels(n: int, start: np.ndarray | None = None) -> np.ndarray:
    """Labels below n, where a node with none (-1) is alone."""
    if start is None:
        return np.arange(n, dtype=np.int32)
    start = np.where(start < 0, -1 - np.arange(n), start)
    return np.unique(start, return_inverse=True)[1].astype(np.int32)


def _merge_down(
    graph: Graph,
    degrees: np.ndarray,
    skews: np.ndarray | None,
    labels: np.ndarray,
    k: int,
    resolution: float,
    state: np.ndarray,
) -> np.ndarray:
    """Merge to k communities, and let nodes move unless that would cut a community in pieces."""
    count = int(labels.max()) + 1
    if count <= k:
        return labels
    labels = merge(coarsen(graph, labels, count), k, resolution, summed(skews, labels))[labels]
    moved = labels.copy()
    move_nodes(graph, degrees, moved, resolution, state, keep_count=True, skews=skews)
    renumber(moved)
    return moved if components(graph, moved).max() <= components(graph, labels).max() else labels


def _louvain(
    graph: Graph,
    degrees: np.ndarray,
    skews: np.ndarray | None,
    labels: np.ndarray,
    resolution: float,
    rounds: int | None,
    state: np.ndarray,
) -> np.ndarray:
    move_nodes(graph, degrees, labels, resolution, state, skews=skews)
    for _ in range(rounds or 1):
        if not descend(graph, degrees, labels, resolution, state, skews=skews).merged:
            break
    renumber(labels)
    return labels


def _leiden(
    graph: Graph,
    degrees: np.ndarray,
    skews: np.ndarray | None,
    labels: np.ndarray,
    resolution: float,
    rounds: int | None,
    state: np.ndarray,
) -> np.ndarray:
    move_nodes(graph, degrees, labels, resolution, state, skews=skews)
    small = len(graph.indices) < SMALL_ENTRIES
    for turn in range(rounds or MOST_ROUNDS):
        grain = FINE if small or turn else BROAD
        merged, moved = descend(graph, degrees, labels, resolution, state, grain, skews)
        # A first round's merges are the bulk of the work, not a sign of more to gain.
        gain = moved + merged * (small or turn > 0)
        if not rounds and gain < (WORTH_A_SMALL_ROUND if small else WORTH_A_ROUND):
            break
    if not rounds:
        settle(graph, degrees, skews, labels, resolution, state)
    return components(graph, labels)
