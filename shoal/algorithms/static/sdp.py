"""The semidefinite relaxation of the balanced minimum cut, solved at low rank.

The program maximises ⟨A, Y⟩ over Y ⪰ 0 with Y_ii ≤ 1 and Y 1 = (n / k) 1. Its solutions are
Y = 1/k + (1 - 1/k) V Vᵀ, where the rows of V lie in the unit ball and sum to zero. So k only scales
the solution, and V is found by improving one row at a time under an augmented Lagrangian.
"""

import math

import numpy as np
from numpy import float32, uint32, uint64

from shoal.algorithms.graph import LOOKAHEAD, Graph
from shoal.algorithms.jit import kernel, prefetch
from shoal.algorithms.static.bethe import with_estimated_count
from shoal.algorithms.static.kmeans import kmeans

# Columns of V beyond k: the slack that removes local optima.
SPARE_RANK = 12
# Sweeps end when the rows' mean squared movement falls below this, or at MOST_SWEEPS.
LEAST_MOVEMENT, MOST_SWEEPS = 1e-5, 200
# The penalty on imbalance, in units of the mean degree over n. Above 1, it outweighs what all
# rows would gain by pointing one way.
PENALTY = 2.0


def sdp(
    graph: Graph,
    k: int | None = None,
    seed: int = 0,
    rank: int | None = None,
    sweeps: int = MOST_SWEEPS,
) -> np.ndarray:
    """Round the relaxation to k communities by k-means on the rows of V."""

    def solve(part: Graph, count: int) -> np.ndarray:
        return kmeans(relax(part, rank or count + SPARE_RANK, seed, sweeps), count, seed)

    return with_estimated_count(graph, k, seed, solve)


def relax(
    graph: Graph,
    rank: int,
    seed: int = 0,
    sweeps: int = MOST_SWEEPS,
    tolerance: float = LEAST_MOVEMENT,
) -> np.ndarray:
    """The n × rank factor V, for a graph with edges and no self-loops."""
    rank = min(rank, graph.n)
    rows = np.random.default_rng(seed).standard_normal((graph.n, rank), float32)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    penalty = PENALTY * graph.degrees().mean() / graph.n
    total, prices = rows.sum(axis=0, dtype=np.float64), np.zeros(rank)
    for _ in range(sweeps):
        movement = _sweep(*graph, rows, total, prices, penalty)
        prices += penalty / 2 * total
        if movement / graph.n + ((total / graph.n) ** 2).sum() < tolerance:
            break
    return rows


@kernel(allocates=True)
def _sweep(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    total: np.ndarray,
    prices: np.ndarray,
    penalty: float,
) -> float:
    """Set each row to its best given the others, keep their `total`, and return Σ movement²."""
    rank = rows.shape[1]
    pull, target, movement = np.zeros(rank, float32), np.zeros(rank), 0.0
    last = uint64(len(indices) - 1)
    for node in range(len(rows)):
        for entry in range(uint64(indptr[node]), uint64(indptr[node + 1])):
            prefetch(rows, indices[min(entry + uint64(LOOKAHEAD), last)])
            other, weight = uint32(indices[entry]), weights[entry]
            for axis in range(rank):
                pull[axis] += weight * rows[other, axis]
        length = 0.0
        for axis in range(rank):
            total[axis] -= rows[node, axis]
            target[axis] = pull[axis] - prices[axis] - penalty * total[axis]
            length += target[axis] ** 2
            pull[axis] = 0
        scale = 1 / max(math.sqrt(length), penalty)
        for axis in range(rank):
            movement += (target[axis] * scale - rows[node, axis]) ** 2
            rows[node, axis] = target[axis] * scale
            total[axis] += rows[node, axis]
    return movement
