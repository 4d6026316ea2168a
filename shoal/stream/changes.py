"""Additions and removals of lasting edges, as one list of changes."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from shoal.errors import ShoalError
from shoal.state.edges import Edges, joined_ends
from shoal.state.method import Context, Method, Ties
from shoal.state.numbering import index_edges, index_modes


def with_removals(added: Edges, removed: Edges) -> Edges:
    """The removals, and then the additions."""
    if removed.removed is not None:
        raise ShoalError("`removed` lists edges alone: give a table with `op` as `edges`")
    if not (count := len(removed.source)):
        return added
    source, target = joined_ends([removed, added])
    weight = None if added.weight is None else np.concatenate([np.ones(count), added.weight])
    own = np.zeros(len(added.source), bool) if added.removed is None else added.removed
    originals = added.originals
    if isinstance(added.source, np.ndarray) and not isinstance(source, np.ndarray):
        originals = {str(node): node for node in [*added.source.tolist(), *added.target.tolist()]}
    return Edges(source, target, weight, originals, np.concatenate([np.ones(count, bool), own]))


def growth_bounds(edges: Edges, context: Context, method: Method) -> Iterator[tuple[int, int]]:
    """Ever tighter bounds on the pairs and the nodes that these changes add to a graph. The last
    is exact, and only that costs the whole graph."""
    nodes = context.nodes
    adding = np.ones(len(edges.source), bool) if edges.removed is None else ~edges.removed
    count = int(np.count_nonzero(adding))
    yield count, 2 * count
    yield count, nodes.count_unknown(edges)
    ends = _numbered(edges, context)
    slots = np.array([nodes.find(edges.source), nodes.find(edges.target, True)])
    linking = (ends[0] != ends[1]) & (True if edges.weight is None else edges.weight > 0)
    rows = np.flatnonzero(linking)[::-1]
    arcs = context.arcs
    last = rows[np.unique(_keys(ends[:, rows], arcs), return_index=True)[1]]
    there = method.summed(partial(_count_among, _keys(slots[:, last], arcs), arcs))
    yield int(adding[last].sum() - there), len(np.unique(ends[(slots < 0) & adding]))


def count_pairs(edges: Edges | None, context: Context) -> int:
    """The distinct pairs, self-loops aside."""
    if edges is None or not len(edges.source):
        return 0
    ends = _numbered(edges, context)
    return len(np.unique(_keys(ends[:, ends[0] != ends[1]], context.arcs)))


def _count_among(keys: np.ndarray, arcs: bool, ties: Ties) -> int:
    return int(np.isin(keys, _keys(np.array(ties[:2]), arcs)).sum())


def _numbered(edges: Edges, context: Context) -> np.ndarray:
    """A number for each node, in a row of sources and one of targets."""
    return np.array((index_modes(edges) if context.bipartite else index_edges(edges))[1:3])


def _keys(ends: np.ndarray, arcs: bool) -> np.ndarray:
    source, target = ends if arcs else np.sort(ends, axis=0)
    return source.astype(np.int64) << 32 | target
