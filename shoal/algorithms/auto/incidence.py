"""Grouping a list of pairs by node."""

from typing import NamedTuple

import numpy as np
from numpy import uint32, uint64

from shoal.algorithms.hashing import AHEAD
from shoal.algorithms.jit import kernel, prefetch
from shoal.algorithms.scratch import scratch


class Incidence(NamedTuple):
    """For each node that occurs, its pairs. Unlike a Graph, it costs nothing for the others."""

    nodes: np.ndarray
    starts: np.ndarray
    """`nodes[a]` has the rows `starts[a]` to `starts[a + 1]` of `entries`."""
    entries: np.ndarray
    """Rows of (the other end, the pair's tag)."""


def by_node(keys: np.ndarray, tags: np.ndarray, zeros: np.ndarray) -> Incidence:
    """Group pairs' keys and int32 tags. `zeros` has an int32 for every node, and is left zero."""
    nodes = _count(keys, zeros)
    nodes.sort()
    starts, entries = (
        scratch(len(nodes) + 1, np.int64),
        scratch(4 * len(keys), np.int32).reshape(-1, 2),
    )
    _fill(keys, tags, nodes, zeros, starts, entries)
    return Incidence(nodes, starts, entries)


@kernel(allocates=True)
def _count(keys: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    nodes = np.empty(min(2 * len(keys), len(lengths)) + 1, np.int32)
    count = uint64(0)
    for key in keys:
        for node in (uint32(key >> 32), uint32(key)):
            nodes[count] = node
            count += uint64(lengths[node] == 0)
            lengths[node] += 1
    return nodes[:count]


@kernel
def _fill(
    keys: np.ndarray,
    tags: np.ndarray,
    nodes: np.ndarray,
    free: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
) -> None:
    starts[0] = 0
    for row in range(len(nodes)):
        starts[row + 1] = starts[row] + free[nodes[row]]
        free[nodes[row]] = starts[row]
    for pair in range(len(keys)):
        if pair + 2 * AHEAD < len(keys):
            prefetch(free, uint32(keys[pair + 2 * AHEAD]))
            prefetch(entries, free[uint32(keys[pair + AHEAD])])
        low, high = uint32(keys[pair] >> 32), uint32(keys[pair])
        for node, other in ((low, high), (high, low)):
            at = uint32(free[node])
            entries[at, 0], entries[at, 1] = other, tags[pair]
            free[node] = at + 1
    for node in nodes:
        free[node] = 0
