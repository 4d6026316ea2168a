"""What local moves and refinement share: the order of nodes, and weighing a node's neighbours.

Unsigned indices spare numba's test for negative ones.
"""

import math

import numpy as np
from numpy import uint32, uint64

from shoal.algorithms.hashing import AHEAD
from shoal.algorithms.jit import inline, prefetch
from shoal.algorithms.static.draws import below

# Nodes are visited in shuffled runs of this many times √n. Within a run, memory is read in order;
# in long ones, communities would creep along a graph whose numbering follows its geometry.
RUN = 0.125
# The arrays of more nodes than this are too large for a core's own cache.
CACHED_NODES = 50_000


@inline
def _run_length(n: int) -> int:
    return int(RUN * math.sqrt(n)) + 1


@inline
def shuffle_runs(runs: np.ndarray, state: np.ndarray) -> int:
    """List the first node of each run of len(runs) nodes, in random order; return their count."""
    length = _run_length(len(runs))
    count = (len(runs) + length - 1) // length
    for place in range(count):
        swap = uint64(below(state, place + 1))
        runs[place] = runs[swap]
        runs[swap] = place * length
    return count


@inline
def run_of(first: int, n: int) -> range:
    return range(uint64(first), uint64(min(n, first + _run_length(n))))


@inline
def entries_of(indptr: np.ndarray, node: int) -> range:
    return range(uint64(indptr[node]), uint64(indptr[node + uint64(1)]))


@inline
def weigh(
    indices: np.ndarray, weights: np.ndarray, labels: np.ndarray, cells: np.ndarray, row: range
) -> None:
    """Add a row's weights to the `tally` of its labels' cells."""
    if len(labels) > CACHED_NODES and row.stop + AHEAD < len(indices):
        for entry in row:
            prefetch(labels, uint32(indices[entry + uint64(AHEAD)]))
            prefetch(cells, labels[uint32(indices[entry + uint64(AHEAD // 2)])])
            cells[labels[uint32(indices[entry])]].tally += weights[entry]
    else:
        for entry in row:
            cells[labels[uint32(indices[entry])]].tally += weights[entry]
