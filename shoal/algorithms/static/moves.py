"""The local-move loop: each node in turn joins the community that raises modularity most."""

import math

import numpy as np
from numpy import uint32, uint64

from shoal.algorithms.graph import Graph
from shoal.algorithms.jit import inline, kernel
from shoal.algorithms.static.draws import below

# A move must gain this share of the node's degree, so that ties and rounding never cycle.
LEAST_GAIN = 1e-9
# Sweeps end once one adds less than this to modularity; the next level gains more, for less.
LEAST_SWEEP_GAIN = 1e-4
# A node rests until neighbours weighing as much as its lead have moved, or this share of them:
# its lead also wears away as communities grow.
MOST_SLACK = 0.15
# Nodes are visited in about this many shuffled runs. Within a run, memory is read in order.
RUNS = 4096

# What a node may do: anything; anything that keeps the number of communities; or, if it is still
# alone, join others inside its bounds (Leiden's refinement).
FREE, KEEP_COUNT, REFINE = range(3)


def move_nodes(
    graph: Graph,
    degrees: np.ndarray,
    labels: np.ndarray,
    resolution: float,
    state: np.ndarray,
    keep_count: bool = False,
    resting: np.ndarray | None = None,
) -> float:
    """Improve int32 `labels`, all below n, in place. Returns the modularity gained.

    Nodes in the mask `resting` are visited only once a neighbour has moved.
    """
    slack = np.zeros(graph.n, np.float32)
    if resting is not None:
        slack[resting] = np.finfo(np.float32).tiny
    rule = KEEP_COUNT if keep_count else FREE
    return _sweep(*graph, degrees, labels, labels, slack, resolution, rule, state)


def refine(
    graph: Graph, degrees: np.ndarray, labels: np.ndarray, resolution: float, state: np.ndarray
) -> np.ndarray:
    """Cut each community into connected parts, grown from single nodes in one sweep."""
    parts = np.arange(graph.n, dtype=np.int32)
    _sweep(*graph, degrees, parts, labels, np.zeros(graph.n, np.float32), resolution, REFINE, state)
    return parts


@inline
def tally_row(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    node: int,
    tally: np.ndarray,
    met: np.ndarray,
    count: int,
) -> int:
    """Add a node's edges to `tally`, by label, without self-loops. New labels extend met[:count].

    Returns the new count. The caller zeroes what it has read. Unsigned indices spare numba's test
    for negative ones, and counting without an `if` spares a mispredicted branch.
    """
    for entry in range(uint64(indptr[node]), uint64(indptr[node + 1])):
        other = uint32(indices[entry])
        if other != node:
            label = uint32(labels[other])
            met[uint64(count)] = label
            count += tally[label] == 0
            tally[label] += weights[entry]
    return count


@kernel
def _sweep(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    degrees: np.ndarray,
    labels: np.ndarray,
    bounds: np.ndarray,
    slack: np.ndarray,
    resolution: float,
    rule: int,
    state: np.ndarray,
) -> float:
    """Sweep until little is gained, skipping the nodes around which too little has changed."""
    n = len(labels)
    tally, volumes = np.zeros(n), np.zeros(n)
    sizes, met, unused = np.zeros(n, np.int32), np.zeros(n + 1, np.int32), np.zeros(n, np.int32)
    total, spare = 0.0, 0
    for node in range(n):
        volumes[labels[node]] += degrees[node]
        sizes[labels[node]] += 1
        total += degrees[node]
    for label in range(n):
        unused[spare] = label
        spare += sizes[label] == 0
    length = n // RUNS + 1
    runs = np.zeros((n + length - 1) // length, np.int32)
    for run in range(len(runs)):
        swap = below(state, run + 1)
        runs[run] = runs[swap]
        runs[swap] = run

    gained = 0.0
    while total > 0:
        before = gained
        for place in range(len(runs)):
            first = runs[place] * length
            for node in range(first, min(n, first + length)):
                own = labels[node]
                if slack[node] > 0 or rule == (REFINE if sizes[own] > 1 else KEEP_COUNT):
                    continue
                count = tally_row(indptr, indices, weights, labels, node, tally, met, 0)
                degree = degrees[node]
                price = resolution * degree / total
                stay = tally[own] - price * (volumes[own] - degree)
                best, most = own, stay + LEAST_GAIN * degree
                if rule == FREE and most < 0 and sizes[own] > 1:
                    best, most = unused[spare - 1], 0.0
                second = 0.0
                for seen in range(uint64(count)):
                    joined = uint32(met[seen])
                    gain = tally[joined] - price * volumes[joined]
                    tally[joined] = 0
                    if rule == REFINE:  # a part is named after its founder, who never leaves it
                        gain = gain if bounds[joined] == bounds[node] else -math.inf
                    gain = gain if joined != own else -math.inf
                    second = max(second, min(gain, most))
                    best = np.int32(joined) if gain > most else best
                    most = max(gain, most)
                slack[node] = max(min(most - second, MOST_SLACK * degree), LEAST_GAIN * degree)
                if best == own:
                    continue
                gained += 2 * (most - stay) / total
                spare -= sizes[best] == 0
                labels[node] = best
                volumes[own] -= degree
                volumes[best] += degree
                sizes[own] -= 1
                sizes[best] += 1
                if sizes[own] == 0:
                    unused[spare] = own
                    spare += 1
                if rule != REFINE:
                    for entry in range(uint64(indptr[node]), uint64(indptr[node + 1])):
                        other = uint32(indices[entry])
                        slack[other] -= weights[entry] * np.float32(labels[other] != best)
        if rule == REFINE or gained - before < LEAST_SWEEP_GAIN:
            break
    return gained
