"""Grouping a list of pairs by node."""

from typing import NamedTuple

import numpy as np
from numpy import uint32, uint64

from shoal.algorithms.hashing import AHEAD, STREAM_AHEAD
from shoal.algorithms.jit import kernel, prefetch
from shoal.algorithms.scratch import scratch

# With at most this many nodes for each pair, one scan lists those that occur, and in order.
NODES_PER_PAIR = 8


class Incidence(NamedTuple):
    """For each node that occurs, its pairs. Unlike a Graph, it costs nothing for the others."""

    nodes: np.ndarray
    starts: np.ndarray
    """`nodes[a]` has the rows `starts[a]` to `starts[a + 1]` of `entries`."""
    entries: np.ndarray
    """Rows of (the other end, the pair's tag)."""


def by_node(keys: np.ndarray, tags: np.ndarray, zeros: np.ndarray) -> Incidence:
    """Group pairs' keys and int32 tags. `zeros` has an int32 for every node, and is left zero."""
    room = min(2 * len(keys), len(zeros)) + 1
    nodes, starts = scratch(room, np.int32), scratch(room, np.int64)
    entries = scratch(4 * len(keys), np.int32).reshape(-1, 2)
    count = _group(keys, tags, zeros, nodes, starts, entries)
    return Incidence(nodes[:count], starts[: count + 1], entries)


@kernel
def _group(
    keys: np.ndarray,
    tags: np.ndarray,
    free: np.ndarray,
    nodes: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
) -> int:
    """A counting sort, which returns the number of nodes. `free` has each one's next row."""
    count, scanning = 0, len(free) <= NODES_PER_PAIR * len(keys)
    for pair in range(len(keys)):
        prefetch(keys, pair + STREAM_AHEAD)
        prefetch(free, uint32(keys[uint64(min(pair + AHEAD, len(keys) - 1))]))
        for node in (uint32(keys[pair] >> 32), uint32(keys[pair])):
            if not scanning:
                nodes[uint64(count)] = node
                count += free[node] == 0
            free[node] += 1
    for slot in range(len(free) if scanning else 0):
        nodes[uint64(count)] = slot
        count += free[slot] > 0
    starts[0] = 0
    for row in range(count):
        starts[row + 1] = starts[row] + free[uint32(nodes[row])]
        free[uint32(nodes[row])] = starts[row]
    for pair in range(len(keys)):
        if pair + 2 * AHEAD < len(keys):
            prefetch(keys, pair + STREAM_AHEAD)
            prefetch(tags, pair + STREAM_AHEAD)
            prefetch(free, uint32(keys[pair + 2 * AHEAD]))
            prefetch(entries, free[uint32(keys[pair + AHEAD])])
        low, high = uint32(keys[pair] >> 32), uint32(keys[pair])
        for node, other in ((low, high), (high, low)):
            at = uint32(free[node])
            entries[at, 0], entries[at, 1] = other, tags[pair]
            free[node] = at + 1
    for row in range(count):
        free[uint32(nodes[row])] = 0
    return count
