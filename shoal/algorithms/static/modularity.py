"""Louvain and Leiden: local moves on ever coarser graphs."""

from collections.abc import Callable

import numpy as np

from shoal.algorithms.connectivity import components
from shoal.algorithms.graph import Graph, renumber
from shoal.algorithms.scores import modularity
from shoal.algorithms.static.coarsen import coarsen
from shoal.algorithms.static.descent import descend
from shoal.algorithms.static.draws import seeded
from shoal.algorithms.static.greedy import merge
from shoal.algorithms.static.moves import move_nodes
from shoal.algorithms.static.refinement import BROAD, FINE
from shoal.algorithms.static.resolution import with_estimated_resolution

# Left to itself, Leiden goes another round while the last gained this much modularity.
WORTH_A_ROUND, WORTH_A_SMALL_ROUND, MOST_ROUNDS = 1e-2, 5e-4, 8
# Graphs of fewer stored entries than this have a few deep local optima, and cost next to nothing.
# They get finer rounds and more, and are solved afresh as often as fits in so many entries.
SMALL_ENTRIES, MOST_RESTARTS = 16_000, 10

Search = Callable[[Graph, np.ndarray, np.ndarray, float, int | None, np.ndarray], np.ndarray]


def louvain(
    graph: Graph,
    k: int | None = None,
    seed: int = 0,
    resolution: float | str = 1.0,
    rounds: int | None = None,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """Louvain's communities (Blondel et al. 2008), with local moves again on the way back.

    `rounds` fixes the effort: that many descents, from `start` if given (-1 for no label).
    """
    return _maximise(_louvain, graph, k, seed, resolution, rounds, start)


def leiden(
    graph: Graph,
    k: int | None = None,
    seed: int = 0,
    resolution: float | str = 1.0,
    rounds: int | None = None,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """Leiden's communities (Traag et al. 2019), each connected. Options are as for `louvain`."""
    return _maximise(_leiden, graph, k, seed, resolution, rounds, start)


def _maximise(
    search: Search,
    graph: Graph,
    k: int | None,
    seed: int,
    resolution: float | str,
    rounds: int | None,
    start: np.ndarray | None,
) -> np.ndarray:
    degrees, state = graph.degrees(), seeded(seed)
    restarts = 1 if rounds else min(MOST_RESTARTS, SMALL_ENTRIES // (len(graph.indices) + 1))

    def once(value: float) -> np.ndarray:
        labels = search(graph, degrees, _starting_labels(graph.n, start), value, rounds, state)
        if k is None or graph.n == 0:
            return labels
        finer = value
        while labels.max() + 1 < min(k, graph.n):
            finer *= 2
            labels = search(graph, degrees, _starting_labels(graph.n), finer, rounds, state)
        return _merge_down(graph, degrees, labels, k, value, state)

    def best(value: float) -> np.ndarray:
        if restarts <= 1:
            return once(value)
        tries = (once(value) for _ in range(restarts))
        return max(tries, key=lambda labels: modularity(graph, labels, value))

    return with_estimated_resolution(graph, resolution, best)


def _starting_labels(n: int, start: np.ndarray | None = None) -> np.ndarray:
    """Labels below n, where a node with none (-1) is alone."""
    if start is None:
        return np.arange(n, dtype=np.int32)
    start = np.where(start < 0, -1 - np.arange(n), start)
    return np.unique(start, return_inverse=True)[1].astype(np.int32)


def _merge_down(
    graph: Graph,
    degrees: np.ndarray,
    labels: np.ndarray,
    k: int,
    resolution: float,
    state: np.ndarray,
) -> np.ndarray:
    """Merge to k communities, and let nodes move unless that would cut a community in pieces."""
    count = int(labels.max()) + 1
    if count <= k:
        return labels
    labels = merge(coarsen(graph, labels, count), k, resolution)[labels]
    moved = labels.copy()
    move_nodes(graph, degrees, moved, resolution, state, keep_count=True)
    renumber(moved)
    return moved if components(graph, moved).max() <= components(graph, labels).max() else labels


def _louvain(
    graph: Graph,
    degrees: np.ndarray,
    labels: np.ndarray,
    resolution: float,
    rounds: int | None,
    state: np.ndarray,
) -> np.ndarray:
    move_nodes(graph, degrees, labels, resolution, state)
    for _ in range(rounds or 1):
        if not descend(graph, degrees, labels, resolution, state).merged:
            break
    renumber(labels)
    return labels


def _leiden(
    graph: Graph,
    degrees: np.ndarray,
    labels: np.ndarray,
    resolution: float,
    rounds: int | None,
    state: np.ndarray,
) -> np.ndarray:
    move_nodes(graph, degrees, labels, resolution, state)
    small = len(graph.indices) < SMALL_ENTRIES
    for turn in range(rounds or MOST_ROUNDS):
        grain = FINE if small or turn else BROAD
        merged, moved = descend(graph, degrees, labels, resolution, state, grain)
        # A first round's merges are the bulk of the work, not a sign of more to gain.
        gain = moved + merged * (small or turn > 0)
        if not rounds and gain < (WORTH_A_SMALL_ROUND if small else WORTH_A_ROUND):
            break
    return components(graph, labels)
