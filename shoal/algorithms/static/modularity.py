"""Louvain and Leiden: local moves on ever coarser graphs."""

import numpy as np

from shoal.algorithms.graph import Graph, renumber
from shoal.algorithms.static.coarsen import coarsen
from shoal.algorithms.static.draws import seeded
from shoal.algorithms.static.moves import move_nodes, refine


def louvain(
    graph: Graph,
    k: int | None = None,
    seed: int = 0,
    resolution: float = 1.0,
    rounds: int = 1,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """Louvain's communities, with local moves again at each level on the way back."""
    labels, state = _starting_labels(graph.n, start), seeded(seed)
    for _ in range(rounds):
        labels = _louvain_round(graph, graph.degrees(), labels, float(resolution), state)
    return labels


def leiden(
    graph: Graph,
    k: int | None = None,
    seed: int = 0,
    resolution: float = 1.0,
    rounds: int = 2,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """Leiden's communities, each of them connected."""
    labels, state = _starting_labels(graph.n, start), seeded(seed)
    for _ in range(rounds):
        labels = _leiden_round(graph, graph.degrees(), labels, float(resolution), state)
    return labels


def _starting_labels(n: int, start: np.ndarray | None) -> np.ndarray:
    """Labels below n, where a node with none (-1) is alone."""
    if start is None:
        return np.arange(n, dtype=np.int32)
    start = np.where(start < 0, -1 - np.arange(n), start)
    return np.unique(start, return_inverse=True)[1].astype(np.int32)


def _louvain_round(
    graph: Graph, degrees: np.ndarray, labels: np.ndarray, resolution: float, state: np.ndarray
) -> np.ndarray:
    move_nodes(graph, degrees, labels, resolution, state)
    count = renumber(labels)
    if count == graph.n:
        return labels
    coarse, alone = coarsen(graph, labels, count), np.arange(count, dtype=np.int32)
    labels = _louvain_round(coarse, np.bincount(labels, degrees), alone, resolution, state)[labels]
    move_nodes(graph, degrees, labels, resolution, state)
    renumber(labels)
    return labels


def _leiden_round(
    graph: Graph, degrees: np.ndarray, labels: np.ndarray, resolution: float, state: np.ndarray
) -> np.ndarray:
    """Coarsen by connected parts of communities until the parts are the communities."""
    homes = np.arange(graph.n, dtype=np.int32)
    while True:
        move_nodes(graph, degrees, labels, resolution, state)
        renumber(labels)
        parts = refine(graph, degrees, labels, resolution, state)
        count = renumber(parts)
        if count == graph.n:
            return homes
        homes = parts[homes]
        carried = np.empty(count, np.int32)
        carried[parts] = labels
        graph, degrees, labels = coarsen(graph, parts, count), np.bincount(parts, degrees), carried
