"""How many communities a graph has: the negative eigenvalues of its Bethe Hessian.

After Saade, Krzakala and Zdeborová (2014). With couplings x in (0, 1) on the edges, the matrix has
-x / (1 - x²) off the diagonal and 1 + Σ x² / (1 - x²) on it. The couplings grow with the weights,
and are scaled so that noise just stops spreading along non-backtracking walks.
"""

import math
from collections.abc import Callable

import numpy as np

from shoal.algorithms.arrays import renumber
from shoal.algorithms.connectivity import components
from shoal.algorithms.graph import Graph
from shoal.algorithms.static.eigen import leading, scaled
from shoal.errors import ShoalError

# An embedding is n × k, at some 30 bytes a cell while it is solved, and its dense steps cost n k².
MOST_COMMUNITIES, MOST_CELLS = 1000, 300_000_000
# The first batch of eigenvalues asked for; it fills the solver's narrowest block.
FIRST_BATCH = 5
# A component needs this many nodes to hold two communities.
LEAST_NODES = 6
# The couplings' scale is corrected until walks grow within this share of not at all. On a graph
# that is nearly a tree they never grow, so the scale and the corrections have a cap.
CRITICAL_WITHIN, MOST_SCALE, MOST_CORRECTIONS = 0.002, 3.0, 20


def count_communities(graph: Graph, seed: int = 0) -> int:
    """Estimate k, at least 1, for a connected graph with no self-loops."""
    odds = _coupling_odds(graph)
    # Scaling by the diagonal keeps the eigenvalues' signs, and turns "below 0" into "above 1".
    masses = 1 + graph.reweighted(odds).degrees()
    matrix = scaled(graph.reweighted(np.sqrt(odds * (1 + odds))), masses)
    batch, vectors = FIRST_BATCH, None
    while True:
        values, vectors = leading(matrix, batch, seed=seed, start=vectors, floor=1.0)
        count = int((values > 1).sum())
        if count < batch:
            return max(count, 1)
        check_count(count, graph.n)
        batch = min(2 * batch + 3, MOST_COMMUNITIES + 1, MOST_CELLS // graph.n + 1)


def check_count(k: int, n: int = 1) -> None:
    """Refuse more communities than dense tables, or an embedding of n nodes, can hold."""
    most = min(MOST_COMMUNITIES, MOST_CELLS // n)
    if k > most:
        raise ShoalError(
            f"this method finds at most {most:,} communities in this graph: use leiden for more"
        )


def with_estimated_count(
    graph: Graph, k: int | None, seed: int, solve: Callable[[Graph, int], np.ndarray]
) -> np.ndarray:
    """Call `solve` with the given k or, if none, on each component with its estimated k."""
    if k is not None:
        check_count(k, graph.n)
        return solve(graph, k) if k > 1 else np.zeros(graph.n, np.int32)
    pieces = components(graph)
    order, sizes = np.argsort(pieces, kind="stable"), np.bincount(pieces)
    indptr, indices, weights = graph.subgraph(order)
    stops = sizes.cumsum()
    starts = stops - sizes
    labels = starts[pieces].astype(np.int32)
    has_cycles = indptr[stops] - indptr[starts] > 2 * sizes
    for piece in np.flatnonzero(has_cycles & (sizes >= LEAST_NODES)):
        start, stop = int(starts[piece]), int(stops[piece])
        entries = slice(indptr[start], indptr[stop])
        rows = indptr[start : stop + 1] - indptr[start]
        part = Graph(rows, indices[entries] - start, weights[entries])
        if (count := count_communities(part, seed)) > 1:
            labels[order[start:stop]] += solve(part, count)
    renumber(labels)
    return labels


def _coupling_odds(graph: Graph) -> np.ndarray:
    """x² / (1 - x²) per entry, in proportion to the squared weight, at the critical scale."""
    squares = (graph.weights / graph.weights.mean(dtype=np.float64)).astype(np.float32) ** 2
    lengths, scale = np.diff(graph.indptr), graph.n / len(squares)
    for _ in range(MOST_CORRECTIONS):
        odds = squares * np.float32(scale)
        passed = odds / (1 + odds)
        sums = graph.reweighted(passed).degrees().astype(np.float32)
        # Walks of three edges against walks of one: this sees hubs, and whom they are linked to.
        walks = (np.repeat(sums, lengths) - passed) * passed * (sums[graph.indices] - passed)
        growth = math.sqrt(max(walks.sum(dtype=np.float64), 0) / sums.sum(dtype=np.float64))
        if abs(growth - 1) < CRITICAL_WITHIN or scale >= MOST_SCALE * growth:
            break
        scale /= growth
    return odds
