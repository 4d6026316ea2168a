"""The resolution at which modularity is a planted partition's likelihood (Newman 2016)."""

import math
from collections.abc import Callable

import numpy as np

from shoal.algorithms.graph import Graph
from shoal.algorithms.scores import cut, expected_inside

# Partition and resolution are refitted in turn until the resolution changes by less than this
# share. On graphs with no communities it need not settle, hence the cap.
SETTLED, MOST_REFITS = 0.01, 10
# With direction, every partition of a complete two-mode graph ties. A resolution lower by this
# share settles such ties in favour of staying together.
TIE_BREAK = 1e-4


def estimate_resolution(
    graph: Graph, labels: np.ndarray, skews: np.ndarray | None = None
) -> float | None:
    """The logarithmic mean of the densities inside and between communities, if both exist."""
    volumes = np.bincount(labels, graph.degrees())
    total, between = volumes.sum(), 2 * cut(graph, labels)
    if not 0 < between < total:
        return None
    expected = total * expected_inside(volumes, labels, skews)
    if not 0 < expected < total:
        return None
    inside, outside = (total - between) / expected, between / (total - expected)
    return (inside - outside) / math.log(inside / outside) if inside > outside else None


def with_estimated_resolution(
    graph: Graph,
    resolution: float | str,
    solve: Callable[[float], np.ndarray],
    skews: np.ndarray | None = None,
) -> np.ndarray:
    """Call `solve` at the given resolution or, for "auto", at the one that its result implies."""
    scale = 1.0 if skews is None else 1 - TIE_BREAK
    if resolution != "auto":
        return solve(scale * float(resolution))
    value = 1.0
    for _ in range(MOST_REFITS):
        labels = solve(scale * value)
        before, value = value, estimate_resolution(graph, labels, skews) or value
        if abs(value - before) < SETTLED * before:
            break
    return labels
