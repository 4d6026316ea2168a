"""An undirected, weighted graph in compressed sparse rows."""

from typing import NamedTuple

import numpy as np
from numpy import uint32, uint64

from shoal.algorithms.hashing import AHEAD, mix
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


def distinct(*arrays: np.ndarray) -> np.ndarray:
    """The values of some arrays, once each and in order. `np.unique` is much slower."""
    values = np.sort(np.concatenate(arrays))
    return np.concatenate([values[:1], values[1:][values[1:] != values[:-1]]])


def numbered(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of some integers: the distinct ones in order, where each first is, and each value's place
    among them as int32. Unlike `np.unique`, it sorts only the distinct ones."""
    values, size = np.array(values, np.int64), len(values)
    firsts, places = np.empty(size, np.int64), np.empty(size, np.int32)
    firsts = firsts[: _number(values, np.zeros(2 << size.bit_length(), np.int32), firsts, places)]
    order = values[firsts].argsort()
    ranked = np.empty(len(order), np.int32)
    ranked[order] = np.arange(len(order))
    return values[firsts[order]], firsts[order], ranked.take(places)


def ranks(values: np.ndarray) -> np.ndarray:
    """Each integer's place among the distinct ones, as int32."""
    return numbered(values)[2]


def by_label(labels: np.ndarray, count: int, spare: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The items of so many labels (int32) and of -1, in order, with some `spare` zeros after them;
    and where those of each label from 0 to `count` begin."""
    items, firsts = np.zeros(len(labels) + spare, np.int32), np.zeros(count + 3, np.int32)
    _list(labels, items, firsts)
    return items, firsts[1:-1]


def put(records: np.ndarray, places: np.ndarray, values: np.ndarray) -> None:
    """`records.put(places, values)` for records of whole words, several times as fast."""
    words = records.view(np.int32), np.ascontiguousarray(values).view(np.int32)
    _put(places.astype(np.int32, copy=False), records.itemsize // 4, *words)


def groups(labels: np.ndarray) -> list[np.ndarray]:
    """The nodes of each label from 0 up, in order."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


@kernel
def _put(places: np.ndarray, width: int, records: np.ndarray, values: np.ndarray) -> None:
    for row in range(len(places)):
        to, start = np.uint64(places[row] * width), np.uint64(row * width)
        for word in range(np.uint64(width)):
            records[to + word] = values[start + word]


@kernel(brief=True)
def _number(values: np.ndarray, table: np.ndarray, firsts: np.ndarray, places: np.ndarray) -> int:
    """Number the values as they appear, by a hash table of their numbers plus one. Count them."""
    count, mask = 0, np.uint64(len(table) - 1)
    for item, value in enumerate(values):
        cell = mix(value) & mask
        while table[cell] and values[firsts[table[cell] - 1]] != value:
            cell = cell + np.uint64(1) & mask
        if not table[cell]:
            firsts[count], table[cell], count = item, count + 1, count + 1
        places[item] = table[cell] - 1
    return count


@kernel(brief=True)
def _list(labels: np.ndarray, items: np.ndarray, firsts: np.ndarray) -> None:
    for label in labels:
        firsts[label + 3] += 1
    for label in range(3, len(firsts)):
        firsts[label] += firsts[label - 1]
    for item, label in enumerate(labels):
        items[firsts[label + 2]] = item
        firsts[label + 2] += 1


def renumber(labels: np.ndarray) -> int:
    """Rename labels below len(labels), in place, to 0, 1, ... as they appear; return the count."""
    return _renumber(labels, np.zeros(len(labels), np.int32))


@kernel
def _renumber(labels: np.ndarray, names: np.ndarray) -> int:
    count = 0
    for node in range(len(labels)):
        label = uint32(labels[node])
        new = names[label] == 0
        count += new
        names[label] += count * new
        labels[node] = names[label] - 1
    return count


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
