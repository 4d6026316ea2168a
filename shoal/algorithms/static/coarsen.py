"""The graph of a partition's communities."""

import numpy as np
from numpy import uint32, uint64

from shoal.algorithms.graph import LOOKAHEAD, Graph, allocate
from shoal.algorithms.jit import kernel, prefetch, spread

# Adding up an entry is so quick that a thread is worth waking only for this many times more.
ENTRIES_PER_ITEM = 8


def coarsen(graph: Graph, labels: np.ndarray, count: int) -> Graph:
    """Make one node of each of `count` communities; the weight inside becomes its self-loop."""
    starts, room = np.zeros(count + 2, np.int64), np.zeros(count + 1, np.int64)
    members = np.empty(graph.n, np.int32)
    _gather(graph.indptr, labels, starts, members, room)
    coarse = allocate(count, int(room[-1]) + 1)

    def add_up(start: int, stop: int) -> tuple[int, int]:
        first, last = room[:-1].searchsorted((start, stop))
        return room[first], _add_up(*graph, labels, starts, members, first, last, room, *coarse)

    size = 0
    for start, stop in spread(add_up, int(room[-1]), len(graph.indices) // ENTRIES_PER_ITEM):
        if start != size:  # close the gap that the thread before has left
            coarse.indices[size : size + stop - start] = coarse.indices[start:stop]
            coarse.weights[size : size + stop - start] = coarse.weights[start:stop]
        size += stop - start
    return Graph(coarse.indptr.cumsum(), coarse.indices[:size], coarse.weights[:size])


@kernel
def _gather(
    indptr: np.ndarray,
    labels: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    room: np.ndarray,
) -> None:
    """List the nodes by community, and bound where each community's row can begin."""
    count = len(room) - 1
    for node in range(len(labels)):
        starts[labels[node] + 2] += 1
        room[labels[node] + 1] += indptr[node + 1] - indptr[node]
    for label in range(count):
        starts[label + 2] += starts[label + 1]
        room[label + 1] += room[label]
    for node in range(len(labels)):
        members[starts[labels[node] + 1]] = node
        starts[labels[node] + 1] += 1


@kernel
def _add_up(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    first: int,
    last: int,
    room: np.ndarray,
    lengths: np.ndarray,
    new_indices: np.ndarray,
    new_weights: np.ndarray,
) -> int:
    """Write the rows of communities first to last, from room[first] on; return where they end."""
    tally, met = np.zeros(len(room)), np.zeros(len(room), np.int32)
    size = room[first]
    for label in range(first, last):
        count = 0
        for place in range(starts[label], starts[label + 1]):
            if place + LOOKAHEAD < len(members):
                prefetch(indptr, members[place + LOOKAHEAD])
                soon = indptr[members[place + LOOKAHEAD // 4]]
                for line in (soon, soon + 16):
                    prefetch(indices, line)
                    prefetch(weights, line)
            node = members[place]
            for entry in range(uint64(indptr[node]), uint64(indptr[node + 1])):
                other = uint32(labels[uint32(indices[entry])])
                met[uint64(count)] = other
                count += tally[other] == 0
                tally[other] += weights[entry]
        for place in range(count):
            other = uint32(met[place])
            new_indices[size + place], new_weights[size + place] = other, tally[other]
            tally[other] = 0
        lengths[label + 1] = count
        size += count
    return size
