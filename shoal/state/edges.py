"""Edges as callers hold them, turned into columns."""

from collections.abc import Container, Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from shoal.errors import ShoalError
from shoal.state.columns import as_ids, as_table, find_roles, integers_among, same_kind, take_ids

_EXPECTED = "an (m, 2) array, a list of pairs, a data frame, a sparse matrix or a NetworkX graph"


class Edges(NamedTuple):
    """Aligned columns, without nulls. Ids are both int64 NumPy arrays or both Arrow strings.

    Weights are float64, finite and not negative. Only a self-loop has weight 0: that is how a
    node without edges is listed.
    """

    source: Any
    target: Any
    weight: np.ndarray | None = None
    integers: Container[str] = ()
    """The texts that stand for integers: those beyond 64 bits, or given among text ids."""
    removed: np.ndarray | None = None
    """Of changes to lasting edges, a mask of the rows that end one. Later rows win."""

    def as_given(self, ids: list[Any]) -> list[Any]:
        """Some of these edges' ids, with integers as integers again."""
        return [int(name) if name in self.integers else name for name in ids]


def as_edges(edges: Any) -> Edges:
    """Read pairs or (source, target, weight) triples from any of the usual containers."""
    if isinstance(edges, Edges):
        return edges
    if isinstance(edges, np.ndarray) and edges.dtype.names is None:
        return _from_array(edges)
    if isinstance(edges, list | tuple):
        return _from_rows(edges)
    if hasattr(edges, "tocoo"):
        return _from_matrix(edges)
    if hasattr(edges, "is_multigraph"):
        return _from_graph(edges)
    if (table := as_table(edges)) is not None:
        return _from_table(table)
    if isinstance(edges, str | bytes | dict) or not hasattr(edges, "__iter__"):
        raise ShoalError(f"edges must be {_EXPECTED}, not {type(edges).__name__}")
    return _from_rows(list(edges))


def from_columns(source: Any, target: Any, weight: Any = None) -> Edges:
    """Check columns of any kind. An edge of weight 0 leaves its two nodes, unlinked."""
    given = source, target
    source, target = same_kind([as_ids(source, "source"), as_ids(target, "target")])
    integers = () if isinstance(source, np.ndarray) else integers_among(given)
    if weight is None:
        return Edges(source, target, None, integers)
    weight = _as_weights(weight, source, target)
    if weight.all():
        return Edges(source, target, weight, integers)
    size, void = len(weight), np.flatnonzero(weight == 0)
    first = np.concatenate([np.arange(size), void + size])
    second = np.concatenate([np.arange(size) + size * (weight != 0), void + size])
    return Edges(
        take_ids([source, target], first),
        take_ids([source, target], second),
        np.concatenate([weight, weight[void]]),
        integers,
    )


def _as_weights(values: Any, source: Any, target: Any) -> np.ndarray:
    try:
        weight = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        weight = np.array([_number_or_nan(value) for value in values])
    bad = np.flatnonzero(~(weight >= 0) | np.isinf(weight))
    if bad.size:
        row = int(bad[0])
        raise ShoalError(
            f"the edge ({source[row]}, {target[row]}) has weight {list(values)[row]}: "
            "a weight must be a finite number, not negative or NaN"
        )
    return weight


def _number_or_nan(value: Any) -> float:
    try:
        return float(value.as_py() if hasattr(value, "as_py") else value)
    except (TypeError, ValueError):
        return np.nan


def _from_array(array: np.ndarray) -> Edges:
    if array.size == 0:
        return Edges(np.empty(0, np.int64), np.empty(0, np.int64))
    if array.ndim == 1 and array.dtype == object:
        return _from_rows(list(array))
    if array.ndim != 2 or array.shape[1] not in (2, 3):
        raise ShoalError(f"an array of edges must have shape (m, 2) or (m, 3), not {array.shape}")
    if np.ma.is_masked(array):
        array = np.where(np.ma.getmaskarray(array), None, array)  # type: ignore[call-overload]
    array = np.asarray(array)
    if array.dtype == np.int64 and array.shape[1] == 2:
        return Edges(array[:, 0], array[:, 1])
    return from_columns(*array.T)


def _from_rows(rows: Any) -> Edges:
    if not rows:
        return _from_array(np.empty(0))
    if isinstance(rows[0], Mapping):
        return _from_table({name: [row.get(name) for row in rows] for name in rows[0]})
    kinds = set(map(type, rows))
    sized = all(hasattr(kind, "__len__") and not issubclass(kind, str | bytes) for kind in kinds)
    widths = set(map(len, rows)) if sized else {0}
    if not widths <= {2, 3}:
        number, row = next((i, row) for i, row in enumerate(rows) if not _is_edge(row))
        raise ShoalError(f"edge {number} is {row!r}: expected (source, target[, weight])")
    if len(widths) > 1:
        rows = [(*row, 1)[:3] for row in rows]
    width, cells = max(widths), list(chain.from_iterable(rows))
    return from_columns(*(cells[column::width] for column in range(width)))


def _is_edge(row: Any) -> bool:
    return hasattr(row, "__len__") and not isinstance(row, str | bytes) and len(row) in (2, 3)


def _from_table(table: Mapping[Any, Any]) -> Edges:
    """Columns go by their names. Without the usual ones, they go by position, as in an array."""
    names = list(table)
    roles = find_roles(names)
    if "source" not in roles or "target" not in roles:
        roles = {role: roles[role] for role in ("time", "weight") if role in roles}
        others = [place for place in range(len(names)) if place not in roles.values()]
        if not 2 <= len(others) <= (2 if "weight" in roles else 3):
            if not any(len(table[name]) for name in names):
                return _from_rows([])
            raise ShoalError(f"name two of the columns {names} 'source' and 'target'")
        roles.update(zip(("source", "target", "weight"), others, strict=False))
    columns = [table[names[roles[r]]] for r in ("source", "target", "weight") if r in roles]
    if len(set(map(len, columns))) > 1:
        raise ShoalError(f"the columns {names} differ in length")
    return from_columns(*columns)


def _from_matrix(matrix: Any) -> Edges:
    """An adjacency matrix. A pair stored on both sides of the diagonal takes the larger weight."""
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ShoalError(f"an adjacency matrix must be square, not {matrix.shape}")
    stored = matrix.tocoo()
    _as_weights(stored.data, stored.row, stored.col)
    square = stored.astype(np.float64).tocsr()
    pairs = square.maximum(square.T).tocoo()
    keep = (pairs.row <= pairs.col) & (pairs.data > 0)
    source, target = pairs.row[keep], pairs.col[keep]
    linked = np.zeros(matrix.shape[0], dtype=bool)
    linked[source] = linked[target] = True
    alone = np.flatnonzero(~linked)
    return Edges(
        np.concatenate([source, alone], dtype=np.int64),
        np.concatenate([target, alone], dtype=np.int64),
        np.concatenate([pairs.data[keep], np.zeros(alone.size)]),
    )


def _from_graph(graph: Any) -> Edges:
    """A NetworkX graph, with its `weight` attribute. Every arc and parallel edge counts."""
    rows = list(graph.edges(data="weight", default=1))
    rows += [(node, node, 0) for node, degree in graph.degree if degree == 0]
    return _from_rows(rows)
