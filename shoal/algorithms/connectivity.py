"""The connected pieces of a graph."""

import numpy as np
from numpy import uint32, uint64

from shoal.algorithms.arrays import renumber
from shoal.algorithms.graph import Graph
from shoal.algorithms.jit import inline, kernel


def components(graph: Graph, labels: np.ndarray | None = None) -> np.ndarray:
    """Number the connected components, or the connected pieces of `labels` from 0 up."""
    within = np.zeros(graph.n, np.int32) if labels is None else labels.astype(np.int32)
    roots, firsts = np.arange(graph.n, dtype=np.int32), np.full(within.max(initial=0) + 1, graph.n)
    _connect(graph.indptr, graph.indices, within, roots, firsts)
    renumber(roots)
    return roots


@inline
def root_of(parents: np.ndarray, node: int) -> int:
    """Follow a node's parents to the top, halving the path on the way."""
    while parents[uint32(node)] != node:
        parents[uint32(node)] = parents[uint32(parents[uint32(node)])]
        node = parents[uint32(node)]
    return node


@kernel
def _connect(
    indptr: np.ndarray,
    indices: np.ndarray,
    within: np.ndarray,
    parents: np.ndarray,
    firsts: np.ndarray,
) -> None:
    """Point each node at the lowest of its piece, by union and find.

    A row is read only until its node is joined to the first of its label. An edge that both its
    ends pass over then joins nothing new, and most edges of a connected label are never read.
    """
    for node in range(len(parents)):
        label, root = uint32(within[node]), root_of(parents, node)
        firsts[label] = min(firsts[label], node)
        entry, stop = uint64(indptr[node]), uint64(indptr[node + 1])
        while entry < stop and root != firsts[label]:
            other = indices[entry]
            if within[uint32(other)] == label:
                other = root_of(parents, other)
                root, other = min(root, other), max(root, other)
                parents[other] = root
            entry += uint64(1)
    for node in range(len(parents)):
        parents[node] = parents[uint32(parents[node])]
