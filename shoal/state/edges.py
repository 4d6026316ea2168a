"""Edges as callers hold them, turned into columns."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from shoal.errors import ShoalError
from shoal.state import columns
from shoal.state.columns import BadValue, as_ids, as_table, find_roles, same_kind, take_ids
from shoal.state.modes import find_modes, suggest_two_modes, two_modes_question
from shoal.state.networks import Network, of_igraph, of_matrix, of_networkx

_EXPECTED = (
    "an (m, 2) array, a list of pairs, a data frame, a sparse matrix, or a NetworkX or igraph graph"
)
_PLAIN_IDS = (int, str, np.integer)


class Edges(NamedTuple):
    """Aligned columns, without nulls. Ids are both int64 NumPy arrays or both Arrow strings.

    Weights are float64, finite and not negative. A row of weight 0 is no edge, and lists nodes
    that may have none. Unless there are two modes, it is a self-loop.
    """

    source: Any
    target: Any
    weight: np.ndarray | None = None
    originals: Mapping[str, Any] = {}
    """By their texts, the ids that were not given as text: integers, tuples and other objects."""
    removed: np.ndarray | None = None
    """Of changes to lasting edges, a mask of the rows that end one. Later rows win."""

    def as_given(self, ids: list[Any]) -> np.ndarray:
        """Some of these edges' ids as the caller gave them, in an array of objects."""
        return np.fromiter((self.originals.get(name, name) for name in ids), object, len(ids))


def joined_ends(parts: Sequence[Edges]) -> list[Any]:
    """The sources of some parts, end to end, and their targets, as ids of one kind."""
    return same_kind([columns.join_ids([part[end] for part in parts]) for end in (0, 1)])


def as_edges(edges: Any, directed: bool = False, bipartite: bool | None = False) -> Edges:
    """Read pairs or (source, target, weight) triples from any of the usual containers.

    With `directed`, matrices and graphs give arcs. With `bipartite`, a matrix's rows and a graph's
    first mode are the sources. None means that the user has not said: a table that seems to hold
    two modes with overlapping ids is then refused.
    """
    two = bool(bipartite)
    if isinstance(edges, Edges):
        return edges
    if isinstance(edges, np.ndarray) and edges.dtype.names is None:
        return _from_array(edges, bipartite)
    if isinstance(edges, list | tuple):
        return _from_rows(edges, bipartite)
    if hasattr(edges, "tocoo"):
        if len(edges.shape) == 2:
            stored = edges.tocoo()
            _as_weights(stored.data, stored.row, stored.col)
        return _from_network(of_matrix(edges, directed, two), directed, two)
    if hasattr(edges, "is_multigraph"):
        return _from_network(of_networkx(edges), directed, two)
    if hasattr(edges, "get_edgelist"):
        return _from_network(of_igraph(edges), directed, two)
    if (table := as_table(edges)) is not None:
        return _from_table(table, bipartite)
    if isinstance(edges, str | bytes | dict) or not hasattr(edges, "__iter__"):
        raise ShoalError(f"edges must be {_EXPECTED}, not {type(edges).__name__}")
    if type(edges).__module__.startswith("networkx") and getattr(edges, "keys", False):
        # In these views of a multigraph, the third item is the edge's key and not a weight.
        return _from_rows([(*edge[:2], *edge[3:]) for edge in edges], bipartite)
    return _from_rows(list(edges), bipartite)


def from_columns(
    source: Any, target: Any, weight: Any = None, op: Any = None, bipartite: bool = False
) -> Edges:
    """Check columns of any kind. An edge of weight 0 leaves its two nodes, unlinked."""
    given, objects = _spelt([source, target], columns.is_object_id)
    source, target = same_kind([as_ids(given[0], "source"), as_ids(given[1], "target")])
    originals = {} if isinstance(source, np.ndarray) else columns.integers_among(given)
    originals.update(objects)
    removed = None if op is None else columns.as_removals(op)
    if weight is not None:
        weight = _as_weights(weight, source, target, removed)
    if weight is None or bipartite or weight.all():
        return Edges(source, target, weight, originals, removed)
    size, void = len(weight), np.flatnonzero(weight == 0)
    first = np.concatenate([np.arange(size), void + size])
    second = np.concatenate([np.arange(size) + size * (weight != 0), void + size])
    return Edges(
        take_ids([source, target], first),
        take_ids([source, target], second),
        np.concatenate([weight, weight[void]]),
        originals,
        None if removed is None else np.concatenate([removed, removed[void]]),
    )


def _spelt(given: list[Any], is_object: Callable[[type], bool]) -> tuple[list[Any], dict[str, Any]]:
    """Columns with texts in place of tuples and other objects, and the object behind each text."""
    types = {kind for ids in given if columns.holds_objects(ids) for kind in set(map(type, ids))}
    if not (kinds := set(filter(is_object, types))):
        return given, {}
    try:
        distinct = dict.fromkeys(node for node in chain(*given) if type(node) in kinds)
    except TypeError as error:
        raise ShoalError(f"a node must be hashable: {error}") from None
    texts = {node: columns.spell(node) for node in distinct}
    objects = {text: node for node, text in texts.items()}
    for node in chain(*given):
        text = texts[node] if type(node) in kinds else str(node)
        if text in objects and objects[text] is not node and objects[text] != node:
            raise ShoalError(f"two different nodes are both written {text}: give them other ids")
    return [[texts[n] if type(n) in kinds else n for n in ids] for ids in given], objects


def _as_weights(values: Any, source: Any, target: Any, removed: Any = None) -> np.ndarray:
    """None or null is 1, and so is whatever stands beside a removal."""
    try:
        weight = np.asarray(values, dtype=np.float64)
    except TypeError, ValueError:
        weight = np.full(len(values), np.nan)
    if weight.ndim != 1 or np.isnan(weight).any():
        weight = np.array([_number_or_nan(value) for value in values])
    if removed is not None:
        weight = np.where(removed, 1.0, weight)
    bad = np.flatnonzero(~(weight >= 0) | np.isinf(weight))
    if bad.size:
        row = int(bad[0])
        raise BadValue(
            row,
            f"the edge ({source[row]}, {target[row]}) has weight {list(values)[row]}, but a weight "
            "must be a finite number, not negative or NaN. "
            "Mend it, or give the edges without weights",
        )
    return weight


def _number_or_nan(value: Any) -> float:
    value = value.as_py() if hasattr(value, "as_py") else value
    value = value.get("weight") if isinstance(value, Mapping) else value
    try:
        return 1.0 if value is None else float(value)
    except TypeError, ValueError:
        return np.nan


def _from_array(array: np.ndarray, bipartite: bool | None) -> Edges:
    if array.size == 0:
        return Edges(np.empty(0, np.int64), np.empty(0, np.int64))
    if array.ndim == 1 and array.dtype == object:
        return _from_rows(list(array), bipartite)
    if array.ndim != 2 or array.shape[1] not in (2, 3):
        raise ShoalError(
            f"an array of edges must have shape (m, 2) or (m, 3), not {array.shape}. Give one "
            "snapshot at a time, and an adjacency matrix as scipy.sparse.csr_array(matrix)"
        )
    if array.shape == (3, 3) and (array.dtype == bool or np.all(array.diagonal() == 0)):
        raise ShoalError(
            "this 3 x 3 array may be an adjacency matrix or three weighted edges: "
            "give scipy.sparse.csr_array(array), or array.tolist() for edges"
        )
    if np.ma.is_masked(array):
        array = np.where(np.ma.getmaskarray(array), None, array)  # type: ignore[call-overload]
    array = np.asarray(array)
    if array.dtype == np.int64 and array.shape[1] == 2:
        return Edges(array[:, 0], array[:, 1])
    weight = array[:, 2] if array.shape[1] == 3 else None
    return from_columns(array[:, 0], array[:, 1], weight, None, bool(bipartite))


def _from_rows(rows: Any, bipartite: bool | None) -> Edges:
    if not rows:
        return _from_array(np.empty(0), bipartite)
    kinds = set(map(type, rows))
    if all(issubclass(kind, Mapping) for kind in kinds):
        names = dict.fromkeys(chain.from_iterable(rows))
        return _from_table({name: [row.get(name) for row in rows] for name in names}, bipartite)
    sized = all(hasattr(kind, "__len__") and not issubclass(kind, str | bytes) for kind in kinds)
    widths = set(map(len, rows)) if sized else {0}
    if not widths <= {2, 3}:
        number, row = next((i, row) for i, row in enumerate(rows) if not _is_edge(row))
        raise ShoalError(f"edge {number} is {row!r}: expected (source, target[, weight])")
    if len(widths) > 1:
        rows = [(*row, 1)[:3] for row in rows]
    width, cells = max(widths), list(chain.from_iterable(rows))
    weight = cells[2::3] if width == 3 else None
    return from_columns(cells[::width], cells[1::width], weight, None, bool(bipartite))


def _is_edge(row: Any) -> bool:
    return hasattr(row, "__len__") and not isinstance(row, str | bytes) and len(row) in (2, 3)


def _from_table(table: Mapping[Any, Any], bipartite: bool | None) -> Edges:
    """Columns go by their names. Without the usual ones, they go by position, as in an array."""
    names = list(table)
    roles = find_roles(names)
    if "source" not in roles or "target" not in roles:
        roles = {role: roles[role] for role in ("time", "weight", "op") if role in roles}
        others = [place for place in range(len(names)) if place not in roles.values()]
        if 2 <= len(others) <= (2 if "weight" in roles else 3):
            roles.update(zip(("source", "target", "weight"), others, strict=False))
        elif modes := find_modes(names):
            roles |= modes
        elif any(len(table[name]) for name in names):
            raise ShoalError(f"name two of the columns {names} 'source' and 'target'")
        else:
            return _from_rows([], bipartite)
    given = {role: table[names[place]] for role, place in roles.items() if role != "time"}
    if len(set(map(len, given.values()))) > 1:
        raise ShoalError(f"the columns {names} differ in length")
    edges = from_columns(**given, bipartite=bool(bipartite))
    ends = names[roles["source"]], names[roles["target"]]
    if bipartite is None and suggest_two_modes(*ends):
        linked = np.arange(len(edges.source)) if edges.weight is None else edges.weight.nonzero()[0]
        if (shared := columns.shared_id(*(ids.take(linked) for ids in edges[:2]))) is not None:
            raise two_modes_question(*ends, shared)
    return edges


def _from_network(network: Network, directed: bool, bipartite: bool) -> Edges:
    """With the attribute `weight`. A graph's nodes may be any hashable values."""
    network = network.oriented(directed, bipartite)
    [nodes], objects = _spelt([network.nodes], lambda kind: not issubclass(kind, _PLAIN_IDS))
    ids = as_ids(nodes, "node")
    originals = {} if isinstance(ids, np.ndarray) else columns.integers_among([nodes]) | objects
    size, alone = len(network.source), network.alone(bipartite)
    source, target = (
        ids.take(np.concatenate(ends)) for ends in zip(network[1:3], alone, strict=True)
    )
    weight = _as_weights(network.attributes.get("weight", np.ones(size)), source, target)
    weight = np.concatenate([weight, np.zeros(len(alone[0]))])
    if bipartite or weight[:size].all():
        return Edges(source, target, weight, originals)
    return from_columns(source, target, weight)._replace(originals=originals)
