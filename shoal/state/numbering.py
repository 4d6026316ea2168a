"""Numbering the nodes of edges that are all at hand."""

import numpy as np

from shoal.algorithms.threads import together
from shoal.state.edges import Edges
from shoal.state.nodes import Nodes
from shoal.state.partition import SIDES

# Integers below this many times the number of edges are positions in a table, and need no hashing.
SPARSEST = 8


def index_edges(edges: Edges) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct ids in order (numbers first), and each edge's ends as positions among them."""
    source, target, size = edges.source, edges.target, len(edges.source)
    if isinstance(source, np.ndarray) and size:
        # Unsigned, a negative id is too large as well.
        most = int(max(source.view(np.uint64).max(), target.view(np.uint64).max()))
        if most < SPARSEST * size:
            places = np.zeros(most + 1, np.int32)
            places[source] = places[target] = 1
            ids = places.nonzero()[0]
            places[ids] = np.arange(len(ids))
            return ids, *together(lambda: places[source], lambda: places[target], size // 8)
    nodes = Nodes()
    slots = nodes.add(edges)
    return nodes.ids(slots), nodes.find(source), nodes.find(target)


def index_modes(edges: Edges) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """As `index_edges` for two modes: the sources' ids, then the targets', and the side of each."""
    sources, source, _ = index_edges(edges._replace(target=edges.source))
    targets, target, _ = index_edges(edges._replace(source=edges.target))
    side = np.repeat(SIDES, [len(sources), len(targets)])
    return np.concatenate([sources, targets]), source, target + len(sources), side
