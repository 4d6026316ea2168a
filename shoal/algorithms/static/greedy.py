"""Greedy modularity (Newman 2004): keep merging the two communities that gain most."""

import math
from heapq import heappop, heappush
from typing import Any

import numpy as np
from numpy import uint32, uint64

from shoal.algorithms.arrays import renumber
from shoal.algorithms.connectivity import components, root_of
from shoal.algorithms.graph import Graph, from_edges
from shoal.algorithms.jit import inline, kernel
from shoal.algorithms.static.resolution import with_estimated_resolution
from shoal.errors import ShoalError

# Each merge reads the merged community's whole boundary, so the time is about quadratic.
MOST_NODES = 300_000
# The weight of an edge that lets separate components merge, and is too light to favour it.
BRIDGE = 1e-36


def greedy(
    graph: Graph,
    k: int | None = None,
    seed: int = 0,
    resolution: float | str = 1.0,
    skews: np.ndarray | None = None,
) -> np.ndarray:
    """Merge until no merge gains or, given `k`, until that many are left. Nothing is random."""
    if graph.n > MOST_NODES:
        raise ShoalError(
            f"greedy takes at most {MOST_NODES:,} nodes, and this graph has {graph.n:,}: use leiden"
        )
    return with_estimated_resolution(
        graph, resolution, lambda value: merge(graph, k, value, skews), skews
    )


def merge(
    graph: Graph, k: int | None, resolution: float, skews: np.ndarray | None = None
) -> np.ndarray:
    """Label the nodes by greedy merges, starting from one community each."""
    degrees, labels = graph.degrees(), np.arange(graph.n, dtype=np.int32)
    price = resolution / (degrees.sum() or 1.0)
    if k is not None:
        graph = _bridged(graph, degrees)
    _merge(*graph, degrees, None if skews is None else skews.copy(), price, k or 0, labels)
    renumber(labels)
    return labels


def _bridged(graph: Graph, degrees: np.ndarray) -> Graph:
    """Chain the components, smallest first, so that stray fragments do not use up the k places."""
    pieces = components(graph)
    if not pieces.any():
        return graph
    lightest = np.argsort(degrees, kind="stable")
    ends = lightest[np.unique(pieces[lightest], return_index=True)[1]]
    chain = ends[np.argsort(np.bincount(pieces, degrees), kind="stable")]
    rows = graph.rows()
    once = rows < graph.indices
    return from_edges(
        graph.n,
        np.concatenate([rows[once], chain[:-1]]),
        np.concatenate([graph.indices[once], chain[1:]]),
        np.concatenate([graph.weights[once], np.full(len(chain) - 1, BRIDGE)]),
    )


@inline
def _append(ends: np.ndarray, links: np.ndarray, start: int, stop: int, free: int) -> int:
    """Copy entries start to stop to `free`, which must not lie inside them; return the new end."""
    for step in range(uint64(stop - start)):
        ends[uint64(free) + step] = ends[uint64(start) + step]
        links[uint64(free) + step] = links[uint64(start) + step]
    return free + stop - start


@kernel(allocates=True)
def _merge(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    volumes: np.ndarray,
    leans: Any,
    price: float,
    k: int,
    parents: np.ndarray,
) -> None:
    """Merge communities, adding up `volumes` and any `leans`, and leave the labels in `parents`.

    A pair belongs to whichever of its two communities changed last. The heap holds, per community,
    the best gain among its pairs when last read. That can only have fallen, so a community that
    comes to the top and still beats the rest has the best merge of all.
    """
    n, free = len(parents), len(indices)
    ends, links = np.empty(3 * free, np.int32), np.empty(3 * free)  # rows, with room to append
    for entry in range(free):
        ends[entry], links[entry] = indices[entry], weights[entry]
    starts, stops = np.empty(n, np.int64), np.empty(n, np.int64)
    changed, places = np.empty(n, np.int32), np.zeros(n, np.int64)
    written = np.empty(2 * n, np.int32)  # the communities, in the order of their rows in memory
    for node in range(n):
        starts[node], stops[node] = indptr[node], indptr[node + 1]
        changed[node] = written[node] = node
    heap, clock = [(-math.inf, node) for node in range(n)], n
    while len(heap) and 2 * n - clock > k:
        own = heappop(heap)[1]
        if parents[own] != own:
            continue
        start = stop = starts[own]
        for entry in range(uint64(start), uint64(stops[own])):  # one entry per current neighbour
            other = uint32(root_of(parents, ends[entry]))
            place = places[other]
            if start <= place < stop and ends[uint64(place)] == other:
                links[uint64(place)] += links[entry]
            elif other != own:
                ends[uint64(stop)], links[uint64(stop)], places[other] = other, links[entry], stop
                stop += 1
        stops[own], best, most = stop, -1, -math.inf
        for entry in range(uint64(start), uint64(stop)):
            other = uint32(ends[entry])
            gain = links[entry] - price * volumes[own] * volumes[other]
            if leans is not None:
                gain += price * leans[own] * leans[other]
            if gain > most and changed[other] < changed[own]:
                best, most = ends[entry], gain
        if best < 0 or (k == 0 and most <= 0):
            continue
        if len(heap) and most < -heap[0][0]:
            heappush(heap, (-most, own))
            continue
        if free + stop - start + stops[best] - starts[best] > len(ends):
            free = 0
            for moment in range(clock):  # squeeze out the dead rows
                node = written[moment]
                if parents[node] == node and changed[node] == moment:
                    first = free
                    free = _append(ends, links, starts[node], stops[node], free)
                    starts[node], stops[node] = first, free
        first = starts[own]
        if changed[own] != clock - 1:
            first, free = free, _append(ends, links, starts[own], stops[own], free)
        else:  # the last row written grows in place
            free = stops[own]
        free = _append(ends, links, starts[best], stops[best], free)
        starts[own], stops[own], parents[best] = first, free, own
        volumes[own] += volumes[best]
        if leans is not None:
            leans[own] += leans[best]
        changed[own], written[clock] = clock, own
        clock += 1
        heappush(heap, (-math.inf, own))
    for node in range(n):
        parents[node] = root_of(parents, node)
