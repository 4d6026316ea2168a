"""The graph of a partition's communities."""

import numpy as np
from numpy import uint32, uint64

from shoal.algorithms.graph import LOOKAHEAD, Graph, allocate
from shoal.algorithms.jit import kernel, pick, prefetch
from shoal.algorithms.threads import spread

# Adding up an entry is so quick that a thread is worth waking only for this many times more.
ENTRIES_PER_ITEM = 8
# The weight inside a community is summed in this many places by turns, so that no addition waits
# for the one before.
TURNS = 4


def coarsen(graph: Graph, labels: np.ndarray, count: int) -> Graph:
    """Make one node of each of `count` communities; the weight inside becomes its self-loop."""
    bounds = np.zeros(count + 2, int), np.zeros(count + 1, int), np.zeros(count + 1, int)
    members = np.empty(graph.n, np.int32)
    _gather(graph.indptr, labels, members, *bounds)
    coarse, entries = allocate(count, bounds[2][count] + 1), len(graph.indices)

    def add_up(start: int, stop: int) -> tuple[int, int]:
        tally, met = np.zeros(count + TURNS), np.empty(count + TURNS + 1, uint32)
        return _add_up(*graph, labels, members, *bounds, start, stop, tally, met, *coarse)

    size = 0
    for start, stop in spread(add_up, entries, entries // ENTRIES_PER_ITEM):
        if start != size:  # close the gap that the thread before has left
            coarse.indices[size : size + stop - start] = coarse.indices[start:stop]
            coarse.weights[size : size + stop - start] = coarse.weights[start:stop]
        size += stop - start
    return Graph(coarse.indptr.cumsum(), coarse.indices[:size], coarse.weights[:size])


def summed(skews: np.ndarray | None, labels: np.ndarray) -> np.ndarray | None:
    """The skews of the coarse graph, if the graph has any."""
    return None if skews is None else np.bincount(labels, skews)


@kernel
def _gather(
    indptr: np.ndarray,
    labels: np.ndarray,
    members: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    room: np.ndarray,
) -> None:
    """List the nodes by community. Count the members that come before each community, their
    entries, and the most entries that those can become."""
    count = len(room) - 1
    for node in range(len(labels)):
        starts[uint32(labels[node] + 2)] += 1
        entries[uint32(labels[node] + 1)] += indptr[node + 1] - indptr[node]
    for label in range(count):
        starts[label + 2] += starts[label + 1]
        room[label + 1] = room[label] + min(entries[label + 1], count)
        entries[label + 1] += entries[label]
    for node in range(len(labels)):
        after = uint32(labels[node] + 1)
        members[uint64(starts[after])] = node
        starts[after] += 1


@kernel
def _add_up(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    members: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    room: np.ndarray,
    start: int,
    stop: int,
    tally: np.ndarray,
    met: np.ndarray,
    lengths: np.ndarray,
    new_indices: np.ndarray,
    new_weights: np.ndarray,
) -> tuple[int, int]:
    """Write the rows of the communities whose entries begin from `start` to `stop`, and return
    where they lie."""
    label, count = 0, len(room) - 1
    while entries[label] < start:
        label += 1
    first = size = room[label]
    while entries[label] < stop:
        found, own = uint64(0), uint32(label)
        for place in range(starts[label], starts[label + 1]):
            if place + LOOKAHEAD < len(members):
                prefetch(indptr, members[place + LOOKAHEAD])
                soon = indptr[members[place + LOOKAHEAD // 2]]
                for line in (soon, soon + 16):
                    prefetch(indices, line)
                    prefetch(weights, line)
            node = uint32(members[uint64(place)])
            for entry in range(uint64(indptr[node]), uint64(indptr[node + 1])):
                other = uint32(labels[uint32(indices[entry])])
                other = pick(other == own, uint32(count + (uint32(entry) & TURNS - 1)), other)
                met[found] = other
                found += uint64(tally[other] == 0)
                tally[other] += weights[entry]
        begun, inside = size, 0.0
        for place in range(found):
            other = met[place]
            new_indices[uint64(size)], new_weights[uint64(size)] = other, tally[other]
            inside += tally[other] * (other >= count)
            size += other < count
            tally[other] = 0
        if inside:
            new_indices[size], new_weights[size] = label, inside
            size += 1
        label += 1
        lengths[label] = size - begun
    return first, size
