"""Callers' node ids, and the slots that stand for them in every per-node array."""

from functools import partial
from typing import Any

import numpy as np

from shoal.algorithms import hashing
from shoal.algorithms.jit import kernel
from shoal.algorithms.scratch import scratch
from shoal.algorithms.threads import spread, together
from shoal.state.edges import Edges
from shoal.state.stored import Stored, Tree, grown

NO_SLOTS = np.empty(0, np.int32)
VACANT = np.iinfo(np.int64).max
"""The `last_seen` of a slot without a node: it never counts as silent."""

# Silent nodes are looked for in blocks of this many slots, each with a bound on its oldest.
BLOCK = 1024
# Ids are looked up this many at a time, so that their keys stay in the cache.
PIECE = 1 << 15

Keys = tuple[np.ndarray, np.ndarray]


class Nodes(Stored):
    """The nodes now known. An integer and its decimal text are one node; slots are reused.

    New nodes take slots in the order of their ids, so that the order of edges has no effect.
    """

    def __init__(self) -> None:
        self.extent = 0
        """Slots from here on have never been used."""
        self.count = 0
        self.heads = np.empty(0, np.int64)
        self.tails = np.empty(0, np.int32)
        self.last_seen = np.empty(0, np.int64)
        self.free = np.empty(0, np.int32)
        """A stack of the `extent - count` vacant slots."""
        self._names: np.ndarray | None = None  # Ids as objects, once any is text.
        self._oldest = np.empty(0, np.int64)
        self._table = np.zeros(16, hashing.ENTRY)

    @property
    def capacity(self) -> int:
        """The length of every per-node array."""
        return len(self.heads)

    @property
    def id_type(self) -> type:
        return np.int64 if self._names is None else object

    def occupied(self) -> np.ndarray:
        """The slots that hold a node, in order."""
        return np.flatnonzero(self.last_seen[: self.extent] != VACANT).astype(np.int32)

    def ids(self, slots: np.ndarray) -> np.ndarray:
        """The ids as first given: int64, or objects once any id is text."""
        return (self.heads if self._names is None else self._names).take(slots)

    def find(self, column: Any) -> np.ndarray:
        """The slot of each id in a column, or -1."""
        return self._find(column)[0]

    def admit(self, edges: Edges, t: int, loops: bool = False) -> tuple[np.ndarray, ...]:
        """The slots of both ends of each edge, and the slots of the nodes that are new.

        Without `loops`, an unknown node that has only a self-loop is left at -1.
        """
        source, unknown_sources = self._find(edges.source)
        target, unknown_targets = self._find(edges.target)
        if not unknown_sources and not unknown_targets:
            return source, target, NO_SLOTS
        rows = np.flatnonzero((source < 0) | (target < 0))
        columns = [_rows(column, rows) for column in edges[:2]]
        wanted = True if loops else _differ(*map(_keys, columns))
        first, second = (
            _rows(column, np.flatnonzero(wanted & (_rows(slots, rows) < 0)))
            for column, slots in zip(columns, (source, target), strict=True)
        )
        new = self.add(edges._replace(source=first, target=second))
        self.last_seen[new] = t
        self._oldest[new // BLOCK] = np.minimum(self._oldest[new // BLOCK], t)
        source[rows], target[rows] = map(self.find, columns)
        return source, target, new

    def add(self, edges: Edges) -> np.ndarray:
        """Give a slot to each distinct id in both columns, none of which is known."""
        source, target = (partial(_distinct, column) for column in edges[:2])
        columns = together(source, target, len(edges.source))
        keys = [_keys(column) for column in columns]
        heads = np.concatenate([head for head, _ in keys])
        tails = np.concatenate([grown(tail, len(head)) for head, tail in keys])
        order = np.lexsort((heads, tails))
        first = np.ones(len(order), bool)
        first[1:] = (np.diff(heads[order]) != 0) | (np.diff(tails[order]) != 0)
        order = order[first]
        slots = self._take_slots(len(order))
        if self._names is None and not all(isinstance(c, np.ndarray) for c in columns):
            self._names = self.heads.astype(object)
        if self._names is not None:
            names = np.array([name for column in columns for name in column.tolist()], object)
            texts = sorted(order[tails[order] != 0].tolist(), key=names.__getitem__)
            order = np.concatenate([order[tails[order] == 0], np.array(texts, np.int64)])
            names = names[order]
            self._names[slots] = edges.as_given(names.tolist()) if edges.integers else names
        self.heads[slots], self.tails[slots] = heads[order], tails[order]
        hashing.insert(self._table, self.heads, self.tails, slots)
        return slots

    def silent_since(self, t: int) -> np.ndarray:
        """The slots last seen at or before t. Scans only the blocks that may hold one."""
        blocks = np.flatnonzero(self._oldest <= t)
        if not len(blocks):
            return NO_SLOTS
        found = np.empty(len(blocks) * BLOCK, np.int32)
        return found[: _silent(self.last_seen, self._oldest, blocks, t, found)]

    def drop(self, slots: np.ndarray) -> None:
        """Forget these nodes, and free their slots."""
        hashing.remove(self._table, self.heads, self.tails, slots)
        self.last_seen[slots] = VACANT
        if self._names is not None:
            self._names[slots] = None
        vacant = self.extent - self.count
        self.free[vacant : vacant + len(slots)] = slots[::-1]
        self.count -= len(slots)

    def state(self) -> Tree:
        return super().state() | {"names": None if self._names is None else self._names.tolist()}

    def restore(self, tree: Tree) -> None:
        super().restore({name: value for name, value in tree.items() if name != "names"})
        self._names = None if tree["names"] is None else np.array(tree["names"], object)
        self._index()

    def _find(self, column: Any) -> tuple[np.ndarray, int]:
        slots = scratch(len(column), np.int32)
        if len(column) > PIECE:
            return slots, sum(spread(partial(self._find_pieces, column, slots), len(slots)))
        heads, tails = _keys(column)
        return slots, hashing.find(self._table, heads, tails, slots)

    def _find_pieces(self, column: Any, slots: np.ndarray, start: int, stop: int) -> int:
        pieces = (slice(at, min(at + PIECE, stop)) for at in range(start, stop, PIECE))
        return sum(hashing.find(self._table, *_keys(column[p]), slots[p]) for p in pieces)

    def _take_slots(self, wanted: int) -> np.ndarray:
        vacant = self.extent - self.count
        reused = self.free[max(vacant - wanted, 0) : vacant][::-1]
        extent = self.extent + wanted - len(reused)
        slots = np.concatenate([reused, np.arange(self.extent, extent, dtype=np.int32)])
        if extent > self.capacity:
            capacity = max(extent + extent // 16, self.capacity * 5 // 4, 16)
            self.heads, self.tails = grown(self.heads, capacity), grown(self.tails, capacity)
            self.last_seen = grown(self.last_seen, capacity, VACANT)
            self.free = grown(self.free, capacity)
            if self._names is not None:
                self._names = grown(self._names, capacity, None)
            self._index()
        self.extent, self.count = extent, self.count + wanted
        return slots

    def _index(self) -> None:
        """Rebuild what is derived: the table, at most two thirds full, and the block bounds."""
        self._table = np.zeros(1 << max(self.capacity * 3 // 2, 8).bit_length(), hashing.ENTRY)
        hashing.insert(self._table, self.heads, self.tails, self.occupied())
        self._oldest = np.full(self.capacity // BLOCK + 1, -VACANT)


def _keys(column: Any) -> Keys:
    if isinstance(column, np.ndarray):
        # One type of array, so one compilation.
        return (column if column.flags.carray else column.copy()), NO_SLOTS
    heads, tails = np.empty(len(column), np.int64), np.empty(len(column), np.int32)
    if len(column):
        _, offsets, data = column.buffers()
        width = np.int64 if column.type.id == _LARGE_STRING else np.int32
        bounds = np.frombuffer(offsets, width)[column.offset : column.offset + len(column) + 1]
        text = np.frombuffer(data or b"", np.uint8)
        text.setflags(write=False)
        hashing.text_keys(bounds.astype(np.int64), text, heads, tails)
    return heads, tails


_LARGE_STRING = 34  # Arrow's type id; pyarrow is not imported for the sake of integer ids.


def _rows(column: Any, rows: np.ndarray) -> Any:
    """Some distinct rows of a column, in order."""
    if len(rows) == len(column):
        return column
    return column[rows] if isinstance(column, np.ndarray) else column.take(rows)


def _differ(source: Keys, target: Keys) -> np.ndarray:
    rows = len(source[0])
    return (source[0] != target[0]) | (grown(source[1], rows) != grown(target[1], rows))


def _distinct(column: Any) -> Any:
    if not isinstance(column, np.ndarray):
        return column.unique()
    column = np.sort(column)
    return np.concatenate([column[:1], column[1:][column[1:] != column[:-1]]])


@kernel
def _silent(
    last_seen: np.ndarray, oldest: np.ndarray, blocks: np.ndarray, t: int, found: np.ndarray
) -> int:
    """List the slots of these blocks last seen by t, and tighten the blocks' bounds on the rest."""
    count = 0
    for block in blocks:
        oldest[block] = VACANT
        for slot in range(block * BLOCK, min((block + 1) * BLOCK, len(last_seen))):
            if last_seen[slot] <= t:
                found[count] = slot
                count += 1
            else:
                oldest[block] = min(oldest[block], last_seen[slot])
    return count
