"""Graph objects and matrices, as lists of nodes and of edges between their positions."""

from typing import Any, NamedTuple, Self

import numpy as np

from shoal.errors import ShoalError


class Network(NamedTuple):
    """A whole graph, with what it says of its own direction and modes."""

    nodes: Any
    """A list of any hashable values, or an array of integers."""
    source: np.ndarray
    target: np.ndarray
    attributes: dict[str, Any]
    """Columns with a value for each edge. None is a missing one."""
    mutual: Any
    """Whether the edges have no direction: one bool, or a mask."""
    second: np.ndarray | None = None
    """In a two-mode graph, a mask of the nodes of the second mode."""

    def take(self, rows: np.ndarray) -> Self:
        """Some of the edges."""
        return self._replace(
            source=self.source[rows],
            target=self.target[rows],
            attributes={
                name: column[rows] if isinstance(column, np.ndarray) else [column[r] for r in rows]
                for name, column in self.attributes.items()
            },
            mutual=np.broadcast_to(self.mutual, len(self.source))[rows],
        )

    def oriented(self, directed: bool, bipartite: bool) -> Self:
        """With each edge from the first mode to the second, or else as arcs if `directed`."""
        if bipartite and self.second is not None:
            turned = self.second[self.source]
            if (within := turned == self.second[self.target]).any():
                ends = [self.nodes[end[within.argmax()]] for end in (self.source, self.target)]
                raise ShoalError(f"the edge ({ends[0]}, {ends[1]}) joins two nodes of one mode")
            return self._turned(turned)
        if bipartite and np.any(self.mutual) and np.isin(self.source, self.target).any():
            raise ShoalError(
                "an undirected graph does not say which nodes are sources: give each node the "
                "attribute `bipartite`, 0 or 1, or give the edges as (source, target) pairs"
            )
        if bipartite or not directed:
            return self
        size, back = len(self.source), np.flatnonzero(self.mutual & (self.source != self.target))
        both = self.take(np.concatenate([np.arange(size), back]))
        return both._turned(np.arange(len(both.source)) >= size)

    def alone(self, bipartite: bool) -> tuple[np.ndarray, np.ndarray]:
        """The ends of the rows of weight 0 that list the nodes without an edge."""
        linked = np.zeros(len(self.nodes), bool)
        linked[self.source] = linked[self.target] = True
        alone = np.flatnonzero(~linked)
        if not bipartite:
            return alone, alone
        second = np.zeros_like(linked) if self.second is None else self.second.copy()
        second[self.target] = True
        if second.all() or not second.any():
            return alone[:0], alone[:0]
        return (
            np.where(second[alone], second.argmin(), alone),
            np.where(second[alone], alone, second.argmax()),
        )

    def _turned(self, rows: np.ndarray) -> Self:
        source, target = self.source, self.target
        return self._replace(
            source=np.where(rows, target, source), target=np.where(rows, source, target)
        )


def of_networkx(graph: Any) -> Network:
    """Every arc and parallel edge counts. The node attribute `bipartite` gives the modes."""
    places = {node: place for place, node in enumerate(graph)}
    edges = list(graph.edges(data=True))
    source, target = (np.array([places[edge[end]] for edge in edges], np.int64) for end in (0, 1))
    names = dict.fromkeys(name for *_, values in edges for name in values)
    attributes = {name: [values.get(name) for *_, values in edges] for name in names}
    second = second_mode([mode for _, mode in graph.nodes(data="bipartite")])
    return Network(list(places), source, target, attributes, not graph.is_directed(), second)


def of_igraph(graph: Any) -> Network:
    """Nodes go by their names, if they have any. The attribute `type` gives the modes."""
    known = {name: graph.vs[name] for name in graph.vs.attributes()}
    nodes = known.get("name") or known.get("_nx_name") or list(range(graph.vcount()))
    if None in nodes or len(set(nodes)) < len(nodes):
        raise ShoalError(
            "the vertices' names are not all distinct: mend or delete graph.vs['name']"
        )
    source, target = np.array(graph.get_edgelist(), np.int64).reshape(-1, 2).T
    attributes = {name: graph.es[name] for name in graph.es.attributes()}
    second = second_mode(known.get("type") or known.get("bipartite") or [])
    return Network(nodes, source, target, attributes, not graph.is_directed(), second)


def second_mode(modes: list[Any]) -> np.ndarray | None:
    names = list(map(str, modes))
    if len(set(names)) != 2 or None in modes:
        return None
    return np.array(names) == max(names)


def of_matrix(matrix: Any, directed: bool, bipartite: bool) -> Network:
    """A SciPy sparse matrix, whose rows are sources and whose columns are targets.

    Without direction, a pair that is stored on both sides of the diagonal takes the larger weight.
    """
    if len(matrix.shape) != 2 or not (bipartite or matrix.shape[0] == matrix.shape[1]):
        raise ShoalError(
            f"an adjacency matrix must be square, not {matrix.shape}. "
            "If rows and columns are two kinds of node, add bipartite=True"
        )
    height, width = matrix.shape
    cells, mutual = matrix.astype(np.float64).tocsr(), not (directed or bipartite)
    cells = (cells.maximum(cells.T) if mutual else cells).tocoo()
    keep = (cells.data != 0) & (cells.row <= cells.col if mutual else True)
    source, target = (end[keep].astype(np.int64) for end in (cells.row, cells.col))
    attributes = {"weight": cells.data[keep]}
    if not bipartite:
        return Network(np.arange(height), source, target, attributes, mutual)
    nodes = np.concatenate([np.arange(height), np.arange(width)])
    second = np.arange(height + width) >= height
    return Network(nodes, source, target + height, attributes, False, second)
