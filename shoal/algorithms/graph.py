"""An undirected, weighted graph in compressed sparse rows."""

from typing import NamedTuple

import numpy as np
from numpy import uint32, uint64

from shoal.algorithms.hashing import AHEAD
from shoal.algorithms.jit import kernel, prefetch

# How many rows ahead a loop asks for memory.
LOOKAHEAD = 16
# Repeats of an edge are summed as whole multiples of this share of the heaviest. That is finer
# than float32, and unlike a sum of floats it is the same in any order.
SUM_STEP = 2.0**-32


class Graph(NamedTuple):
    """A symmetric matrix of positive weights, each neighbour once in a row.

    A self-loop is stored at twice its weight, so that a row's sum is the node's degree.
    """

    indptr: np.ndarray  # int64
    indices: np.ndarray  # int32
    weights: np.ndarray  # float32

    @property
    def n(self) -> int:
        """The number of nodes."""
        return len(self.indptr) - 1

    def degrees(self) -> np.ndarray:
        """Each node's total weight, as float64."""
        sums = np.empty(self.n)
        _row_sums(self.indptr, self.weights, sums)
        return sums

    def linked(self) -> np.ndarray:
        """A mask of the nodes that have a neighbour other than themselves."""
        linked = np.empty(self.n, bool)
        _find_linked(self.indptr, self.indices, linked)
        return linked

    def has_loops(self) -> bool:
        return _has_loops(self.indptr, self.indices)

    def rows(self) -> np.ndarray:
        """The row of each stored entry."""
        return np.repeat(np.arange(self.n, dtype=np.int32), np.diff(self.indptr))

    def reweighted(self, weights: np.ndarray) -> Graph:
        """The same edges with other weights."""
        return Graph(self.indptr, self.indices, weights.astype(np.float32, copy=False))

    def within(self, labels: np.ndarray) -> Graph:
        """The same nodes, with only the edges inside communities."""
        inside = labels[self.rows()] == labels[self.indices]
        indptr = np.concatenate([[0], np.cumsum(inside)])[self.indptr]
        return Graph(indptr, self.indices[inside], self.weights[inside])

    def subgraph(self, nodes: np.ndarray, loops: bool = True) -> Graph:
        """The graph induced on `nodes`, which are renumbered in the order given."""
        position = np.full(self.n, -1, np.int32)
        position[nodes] = np.arange(len(nodes), dtype=np.int32)
        room = int((self.indptr[1:][nodes] - self.indptr[nodes]).sum())
        part = allocate(len(nodes), room)
        size = _induce(*self, nodes.astype(np.int64, copy=False), position, loops, *part)
        return Graph(part.indptr, part.indices[:size], part.weights[:size])


def allocate(n: int, entries: int) -> Graph:
    """Room for a graph, for a kernel to fill."""
    return Graph(
        np.zeros(n + 1, np.int64), np.empty(entries, np.int32), np.empty(entries, np.float32)
    )


def from_edges(
    n: int, source: np.ndarray, target: np.ndarray, weight: np.ndarray | None = None
) -> Graph:
    """Build a graph on nodes 0 to n - 1, with sorted rows, whatever the order of the edges.

    Repeats add up, in either direction. An edge of weight 0 is no edge.
    """
    keys = np.empty(len(source), np.int64)
    source, target = np.ascontiguousarray(source), np.ascontiguousarray(target)
    if len(keys) and not _pack(source, target, n, keys):
        raise IndexError(f"an edge has an end outside 0 to {n - 1}")
    if weight is None:
        keys.sort()
        weights = np.ones(len(keys), np.float32)
    else:
        order = np.argsort(keys)
        keys, weights = keys[order], np.asarray(weight, np.float32)[order]
    lengths = np.zeros(n, np.int64)
    pairs = _add_repeats(keys, weights, lengths)
    graph = allocate(n, int(lengths.sum()))
    np.cumsum(lengths, out=graph.indptr[1:])
    _fill(keys[:pairs], weights, graph.indptr[:-1].copy(), graph.indices, graph.weights)
    return graph


def skews_of(
    n: int, source: np.ndarray, target: np.ndarray, weight: np.ndarray | None = None
) -> np.ndarray:
    """Each node's weight out less its weight in, whatever the order of the arcs."""
    degrees = from_edges(2 * n, source, target + n, weight).degrees()
    return degrees[:n] - degrees[n:]


@kernel
def _row_sums(indptr: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    for node in range(len(sums)):
        total = 0.0
        for entry in range(uint64(indptr[node]), uint64(indptr[node + 1])):
            total += weights[entry]
        sums[node] = total


@kernel
def _find_linked(indptr: np.ndarray, indices: np.ndarray, linked: np.ndarray) -> None:
    for node in range(len(linked)):
        length = indptr[node + 1] - indptr[node]
        linked[node] = length > 1 or (length == 1 and indices[indptr[node]] != node)


@kernel
def _has_loops(indptr: np.ndarray, indices: np.ndarray) -> bool:
    found = False
    for node in range(len(indptr) - 1):
        for entry in range(uint64(indptr[node]), uint64(indptr[node + 1])):
            found |= indices[entry] == node
    return found


@kernel
def _pack(source: np.ndarray, target: np.ndarray, n: int, keys: np.ndarray) -> bool:
    """Write each edge as `low << 32 | high`; return whether all ends are nodes."""
    inside = True
    for row in range(len(keys)):
        low, high = min(source[row], target[row]), max(source[row], target[row])
        keys[row] = np.int64(low) << 32 | high
        inside &= (low >= 0) & (high < n)
    return inside


@kernel
def _add_repeats(keys: np.ndarray, weights: np.ndarray, lengths: np.ndarray) -> int:
    """Squeeze sorted keys to distinct pairs, in place, and count the entries of each row."""
    pairs = start = 0
    while start < len(keys):
        key, weight, stop = keys[start], weights[start], start + 1
        while stop < len(keys) and keys[stop] == key:
            weight = max(weight, weights[stop])
            stop += 1
        if weight > 0:
            if stop - start > 1:
                step, steps = weight * SUM_STEP, 0
                for repeat in range(start, stop):
                    steps += int(weights[repeat] / step + 0.5)
                weight = np.float32(steps * step)
            keys[pairs], weights[pairs] = key, weight
            pairs += 1
            lengths[key >> 32] += 1
            lengths[uint32(key)] += uint32(key) != key >> 32
        start = stop
    return pairs


@kernel
def _fill(
    keys: np.ndarray, given: np.ndarray, free: np.ndarray, indices: np.ndarray, weights: np.ndarray
) -> None:
    """Write each sorted pair into both its rows, whose next places are in `free`."""
    for pair in range(len(keys)):
        if pair + 2 * AHEAD < len(keys):
            prefetch(free, uint32(keys[pair + 2 * AHEAD]))
            soon = free[uint32(keys[pair + AHEAD])]
            prefetch(indices, soon)
            prefetch(weights, soon)
        low, high = uint32(keys[pair] >> 32), uint32(keys[pair])
        here, there = uint64(free[low]), uint64(free[high])
        indices[here], indices[there] = high, low
        weights[here] = weights[there] = given[pair] * (2 if low == high else 1)
        free[low], free[high] = here + uint64(1), there + uint64(1)


@kernel
def _induce(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    nodes: np.ndarray,
    position: np.ndarray,
    loops: bool,
    new_indptr: np.ndarray,
    new_indices: np.ndarray,
    new_weights: np.ndarray,
) -> int:
    size = 0
    for row in range(len(nodes)):
        for entry in range(uint64(indptr[nodes[row]]), uint64(indptr[nodes[row] + 1])):
            other = position[uint32(indices[entry])]
            if other >= 0 and (loops or other != row):
                new_indices[size], new_weights[size] = other, weights[entry]
                size += 1
        new_indptr[row + 1] = size
    return size
