"""Leiden's refinement: cutting each community into connected parts."""

from typing import Any

import numpy as np
from numpy import float32, uint32

from shoal.algorithms.graph import Graph
from shoal.algorithms.jit import kernel, pick
from shoal.algorithms.static.visits import entries_of, run_of, shuffle_runs, weigh

CELL = np.dtype([("tally", "f4"), ("volume", "f4"), ("home", "i4"), ("joined", "i4")])
"""A part, named after its founder: also its community, and whether another node has joined it."""

# Leiden lets a node join any part that gains, and these weigh a part's cost in that choice. FINE
# takes the greatest gain. BROAD takes the strongest tie, and of equal ones the larger part, which
# leaves far fewer parts to coarsen.
FINE, BROAD = 1.0, -1e-3


def refine(
    graph: Graph,
    degrees: np.ndarray,
    labels: np.ndarray,
    resolution: float,
    grain: float,
    state: np.ndarray,
    skews: np.ndarray | None = None,
) -> np.ndarray:
    """Grow parts from single nodes, in one sweep. Their numbers are below n, with gaps."""
    parts, runs = np.arange(graph.n, dtype=uint32), np.empty(graph.n, np.int32)
    cells = np.zeros(graph.n + 1, CELL)
    leans = None if skews is None else np.append(skews, 0.0)
    _grow(*graph, degrees, leans, labels, parts, cells, runs, resolution, grain, state)
    return parts.view(np.int32)


@kernel
def _grow(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    degrees: np.ndarray,
    leans: Any,
    labels: np.ndarray,
    parts: np.ndarray,
    cells: np.ndarray,
    runs: np.ndarray,
    resolution: float,
    grain: float,
    state: np.ndarray,
) -> None:
    """Each node that is still alone joins a part of its community, if that raises modularity.

    `leans`, if any, holds the sum of each part's skews.
    """
    n, total = len(parts), 0.0
    for node in range(n):
        cells[node].volume, cells[node].home = degrees[node], labels[node]
        total += degrees[node]
    cells[n].home = -1  # As in the local moves, for self-loops.
    for run in range(shuffle_runs(runs, state)):
        for node in run_of(runs[run], n):
            if cells[node].joined:
                continue
            row, price = entries_of(indptr, node), float32(resolution * degrees[node] / total)
            home, parts[node] = labels[node], n
            weigh(indices, weights, parts, cells, row)
            best, most = uint32(node), float32(0)
            for entry in row:
                part = parts[uint32(indices[entry])]
                cell = cells[part]
                tally, cost, cell.tally = cell.tally, price * cell.volume, 0
                if leans is not None:
                    cost -= float32(resolution * leans[node] / total * leans[part])
                allowed = (tally > cost) & (cell.home == home)
                score = pick(allowed, tally - float32(grain) * cost, float32(0))
                best, most = pick(score > most, part, best), max(most, score)
            parts[node], cells[best].joined = best, 1
            cells[best].volume += degrees[node] * (best != node)
            if leans is not None:
                leans[best] += leans[node] * (best != node)
