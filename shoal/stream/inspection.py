"""A tracker's state, put in a user's terms."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from shoal.algorithms.arrays import distinct
from shoal.state.method import Context, Method, Ties

Columns = dict[str, np.ndarray]


def explain(context: Context, method: Method, slot: int, top: int, index: int) -> dict[str, Any]:
    """A node's community, the runners-up, and the neighbours that weigh most. Costs its row."""
    nodes, membership, levels = context.nodes, context.membership, context.levels
    others, weights, traffic = method.neighbours(slot)
    here = np.array([slot], np.int32)
    own = [int(levels.groups(each, here)[0]) for each in range(levels.count)]
    theirs, heaviest = levels.groups(index, others), np.lexsort((others, -np.abs(weights)))
    agrees = ((theirs == own[index]) == (weights > 0))[heaviest]
    telling = ((weights > 0) | (theirs == own[index]))[heaviest] & (weights[heaviest] != 0)

    def listed(rows: np.ndarray) -> list[dict[str, Any]]:
        rows = rows[:top]
        columns = _names(context, others[rows]) | {"community": theirs[rows]}
        return _rows(columns | {"weight": weights[rows], "traffic": traffic[rows]})

    ids = membership.ids
    return {
        "node": nodes.ids(here).tolist()[0],
        **_rows(_names(context, here))[0],
        "community": own[index],
        "confidence": float(levels.confidence(index, here)[0]),
        "levels": own,
        **method.details(slot),
        "runners_up": [
            {"community": int(ids[number]), "probability": float(probability)}
            for number, probability in sorted(method.candidates(slot), key=lambda c: -c[1])
            if number != membership.labels[slot] and number < len(ids) and ids[number] >= 0
        ][: top if index == levels.main else 0],
        "neighbours": listed(heaviest),
        "supporting": listed(heaviest[telling & agrees]),
        "opposing": listed(heaviest[telling & ~agrees]),
    }


def communities(context: Context, method: Method, index: int) -> list[dict[str, Any]]:
    """What is known of each community of a level, largest first. Costs every pair."""
    nodes, levels = context.nodes, context.levels
    ids, numbers = _numbered(context, index)
    slots = np.flatnonzero(numbers >= 0)
    own, count = numbers[slots], len(ids)
    member, last = np.empty(count, int), np.full(count, np.iinfo(np.int64).min)
    member[own], sizes = slots, np.bincount(own, minlength=count)
    np.maximum.at(last, own, nodes.last_seen[slots])
    pairs = sizes * (sizes - 1.0) / (1 if context.directed else 2)
    if context.bipartite:
        targets = np.bincount(own, nodes.is_target(slots), count)
        pairs = targets * (sizes - targets)
    edges = method.summed(partial(_inside, numbers, count), rates=True)
    top = index + 1 == levels.count
    columns = {
        "id": ids,
        "size": sizes,
        "density": np.minimum(edges / np.maximum(pairs, 1), 1),
        "age": context.membership.t - levels.groups(index, member, "born"),
        "last_active": last,
        "level": np.full(count, index),
        "parent": np.full(count, None) if top else levels.groups(index + 1, member),
    }
    order = np.lexsort((ids, -sizes))
    return _rows({name: values[order] for name, values in columns.items()})


def node_table(context: Context, method: Method, index: int) -> Columns:
    """Each node's label and traffic. `bridging` is the participation coefficient: the chance that
    two of its edges lead to different communities."""
    nodes, slots = context.nodes, context.nodes.occupied()
    ids, numbers = _numbered(context, index)
    sums = method.summed(partial(_by_node, numbers, len(ids)), twice=True)
    activity, inside, known, squares = sums.toarray()[:, slots]
    return _names(context, slots) | {
        "community": context.levels.groups(index, slots),
        "confidence": context.levels.confidence(index, slots),
        "activity": activity,
        "last_seen": nodes.last_seen[slots],
        "inside": _share(inside, activity),
        "bridging": np.maximum(_share(known**2 - squares, known**2), 0),
    }


def link_table(context: Context, method: Method, index: int) -> Columns:
    """The traffic between each two communities that have any, and within each."""
    ids, numbers = _numbered(context, index)
    sums = method.summed(partial(_between, numbers, len(ids), context.arcs)).tocoo()
    return {"source": ids[sums.row], "target": ids[sums.col], "weight": sums.data}


def tie_table(context: Context, method: Method, top: int | None) -> Columns:
    """The remembered pairs; with `top`, those among the strongest of either end."""
    source, target, traffic = method.ties()
    if top is not None:
        order = np.argsort(-traffic, kind="stable")
        ends = np.column_stack([source[order], target[order]]).ravel()
        shape = context.nodes.extent, len(ends)
        rows = sp.csr_array((np.ones(len(ends), bool), (ends, np.arange(len(ends)))), shape)
        ranks = np.arange(len(ends)) - np.repeat(rows.indptr[:-1], np.diff(rows.indptr))
        kept = distinct(order[rows.indices[ranks < top] // 2])
        source, target, traffic = source[kept], target[kept], traffic[kept]
    ids = context.nodes.ids
    return {"source": ids(source), "target": ids(target), "weight": traffic.astype(float)}


def _inside(numbers: np.ndarray, count: int, ties: Ties) -> np.ndarray:
    home = numbers[ties.source]
    inside = (home == numbers[ties.target]) & (home >= 0)
    return np.bincount(home[inside], ties.traffic[inside], count)


def _by_node(numbers: np.ndarray, count: int, ties: Ties) -> sp.csr_array:
    """A column for each node: its traffic; the parts inside, and with any community; and the sum
    of the squares of those with each."""
    ends, theirs, traffic, size = ties.source, numbers[ties.target], ties.traffic, len(numbers)
    inside = np.bincount(ends, traffic * ((theirs == numbers[ends]) & (theirs >= 0)), size)
    shares = sp.csr_array((traffic * (theirs >= 0), (ends, theirs + 1)), (size, count + 1), float)
    known, squares = shares.sum(axis=1), shares.power(2).sum(axis=1)
    return sp.csr_array(np.array([np.bincount(ends, traffic, size), inside, known, squares]))


def _between(numbers: np.ndarray, count: int, arcs: bool, ties: Ties) -> sp.csr_array:
    ends = numbers[ties.source] + 1, numbers[ties.target] + 1
    if not arcs:
        ends = np.minimum(*ends), np.maximum(*ends)
    return sp.csr_array((ties.traffic.astype(float), ends), (count + 1,) * 2)[1:, 1:]


def _numbered(context: Context, index: int) -> tuple[np.ndarray, np.ndarray]:
    """A level's ids in order, and each slot's position among them or -1."""
    groups = context.levels.groups(index, np.arange(context.nodes.extent))
    ids, numbers = np.unique(np.append(groups, -1), return_inverse=True)
    return ids[1:], (numbers[:-1] - 1).astype(np.int32)


def _names(context: Context, slots: np.ndarray) -> Columns:
    sides = context.nodes.sides(slots)
    return {"node": context.nodes.ids(slots)} | ({} if sides is None else {"side": sides})


def _rows(columns: Columns) -> list[dict[str, Any]]:
    values = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in values]


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)
