"""Callers' node ids, and the slots that stand for them in every per-node array."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.algorithms import hashing
from shoal.algorithms.graph import distinct
from shoal.algorithms.jit import kernel
from shoal.algorithms.scratch import scratch
from shoal.algorithms.threads import spread, together
from shoal.errors import ShoalError
from shoal.state.columns import spell
from shoal.state.edges import Edges, as_edges
from shoal.state.partition import SIDES
from shoal.state.stored import Stored, Tree, grown

NO_SLOTS = np.empty(0, np.int32)
VACANT = np.iinfo(np.int64).max
"""The `last_seen` of a slot without a node: it never counts as silent."""

# Silent nodes are looked for in blocks of this many slots, each with a bound on its oldest.
BLOCK = 1024
# Ids are looked up this many at a time, so that their keys stay in the cache.
PIECE = 1 << 15

# The bit of a key's tail that tells a target from a source, where there are two modes.
TARGET = 2
# What Python takes for a string, besides its text.
STRING_BYTES = 64

Keys = tuple[np.ndarray, np.ndarray]


class Nodes(Stored):
    """The nodes now known. An integer and its decimal text are one node; slots are reused.

    New nodes take slots in the order of their ids, so that the order of edges has no effect.
    """

    FIELDS = "extent count heads tails last_seen free"

    def __init__(self, two_modes: bool = False) -> None:
        self.two_modes = two_modes
        self.text_bytes = 0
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

    def is_target(self, slots: np.ndarray) -> np.ndarray:
        return (self.tails.take(slots) & TARGET * self.two_modes) != 0

    def sides(self, slots: np.ndarray) -> np.ndarray | None:
        """Each node's side by name, if there are two modes."""
        return SIDES.take(self.is_target(slots).view(np.int8)) if self.two_modes else None

    def find(self, column: Any, target: bool = False) -> np.ndarray:
        """The slot of each id in a column, or -1."""
        return self._find(column, target)[0]

    def look_up(self, ids: Any, target: bool = False) -> np.ndarray:
        """`find`, for ids as a caller holds them."""
        return self.find(_listed(ids).source, target)

    def enter(self, ids: Any, target: bool, t: int) -> np.ndarray:
        """Add nodes without edges, and return their slots."""
        edges = _listed(ids)
        unused = {"source" if target else "target": edges.source[:0]}
        self._note_new(self.add(edges._replace(**unused)), t)
        return self.find(edges.source, target)

    def count_unknown(self, edges: Edges) -> int:
        """How many nodes these edges name that are not known."""
        ends = [
            _rows(c, np.flatnonzero(self.find(c, bool(s)) < 0)) for s, c in enumerate(edges[:2])
        ]
        return len(self._distinct_keys(*ends)[-1])

    def admit(self, edges: Edges, t: int) -> tuple[np.ndarray, ...]:
        """The slots of both ends of each edge, and the slots of the nodes that are new.

        An unknown node stays at -1 if it is only in removals, or in self-loops that have weight.
        """
        source, unknown_sources = self._find(edges.source, False)
        target, unknown_targets = self._find(edges.target, True)
        if not unknown_sources and not unknown_targets:
            return source, target, NO_SLOTS
        rows = np.flatnonzero((source < 0) | (target < 0))
        columns = [_rows(column, rows) for column in edges[:2]]
        wanted = _differ(self._keys(columns[0], False), self._keys(columns[1], True))
        if edges.weight is not None:
            wanted |= edges.weight[rows] == 0
        if edges.removed is not None:
            wanted &= ~edges.removed[rows]
        first, second = (
            _rows(column, np.flatnonzero(wanted & (_rows(slots, rows) < 0)))
            for column, slots in zip(columns, (source, target), strict=True)
        )
        self._note_new(new := self.add(edges._replace(source=first, target=second)), t)
        source[rows], target[rows] = self.find(columns[0]), self.find(columns[1], True)
        return source, target, new

    def add(self, edges: Edges) -> np.ndarray:
        """Give a slot to each distinct id in both columns, none of which is known."""
        columns, heads, tails, order = self._distinct_keys(edges.source, edges.target)
        slots = self._take_slots(len(order))
        if self._names is None and any(len(c) and not isinstance(c, np.ndarray) for c in columns):
            self._names = self.heads.astype(object)
            self._names[self.last_seen == VACANT] = None
            self.text_bytes = _text_bytes(self._names)
        if self._names is not None:
            names = np.array([name for column in columns for name in column.tolist()], object)
            is_text = tails[order] & 1 == 1
            texts = sorted(order[is_text].tolist(), key=names.__getitem__)
            order = np.concatenate([order[~is_text], np.array(texts, np.int64)])
            names = edges.as_given(names[order].tolist()) if edges.originals else names[order]
            self._names[slots] = names
            self.text_bytes += _text_bytes(names)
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
            self.text_bytes -= _text_bytes(self._names[slots])
            self._names[slots] = None
        vacant = self.extent - self.count
        self.free[vacant : vacant + len(slots)] = slots[::-1]
        self.count -= len(slots)

    def state(self) -> Tree:
        names = None if self._names is None else self._names.tolist()
        if names and not set(map(type, names)) <= {int, str, type(None)}:
            names = list(map(_as_json, names))
        return super().state() | {"names": names}

    def restore(self, tree: Tree) -> None:
        if "names" not in tree:
            raise ShoalError("this checkpoint lacks field 'names' of Nodes")
        super().restore({name: value for name, value in tree.items() if name != "names"})
        if (names := tree["names"]) is not None:
            self._names = np.fromiter(map(_from_json, names), object, len(names))
            self._names[self.last_seen == VACANT] = None
            self.text_bytes = _text_bytes(self._names)
        self._index()

    def _note_new(self, slots: np.ndarray, t: int) -> None:
        self.last_seen[slots] = t
        self._oldest[slots // BLOCK] = np.minimum(self._oldest[slots // BLOCK], t)

    def _keys(self, column: Any, target: bool) -> Keys:
        heads, tails = _keys(column)
        if self.two_modes and (target or len(tails)):
            tails = grown(tails, len(heads)) & ~TARGET | np.int32(TARGET * target)
        return heads, tails

    def _distinct_keys(self, source: Any, target: Any) -> tuple[Any, ...]:
        """Each column's distinct ids; their keys, end to end; and the distinct keys' order."""
        columns = together(partial(_distinct, source), partial(_distinct, target), len(source))
        keys = self._keys(columns[0], False), self._keys(columns[1], True)
        heads = np.concatenate([head for head, _ in keys])
        tails = np.concatenate([grown(tail, len(head)) for head, tail in keys])
        order = np.lexsort((heads, tails))
        first = np.ones(len(order), bool)
        first[1:] = (np.diff(heads[order]) != 0) | (np.diff(tails[order]) != 0)
        return columns, heads, tails, order[first]

    def _find(self, column: Any, target: bool) -> tuple[np.ndarray, int]:
        slots = scratch(len(column), np.int32)
        if len(column) <= PIECE:
            return slots, hashing.find(self._table, *self._keys(column, target), slots)

        def find_pieces(start: int, stop: int) -> int:
            pieces = (slice(at, min(at + PIECE, stop)) for at in range(start, stop, PIECE))
            find = partial(hashing.find, self._table)
            return sum(find(*self._keys(column[piece], target), slots[piece]) for piece in pieces)

        return slots, sum(spread(find_pieces, len(slots)))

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
        width = np.int64 if pa.types.is_large_string(column.type) else np.int32
        bounds = np.frombuffer(offsets, width)[column.offset : column.offset + len(column) + 1]
        text = np.frombuffer(data or b"", np.uint8)
        text.setflags(write=False)
        hashing.text_keys(bounds.astype(np.int64), text, heads, tails)
    return heads, tails


def _listed(ids: Any) -> Edges:
    """Ids as the self-loops of as many edges."""
    if isinstance(ids, np.ndarray) and ids.dtype == np.int64:
        return Edges(ids, ids)
    return as_edges([(node, node) for node in ids])


def _text_bytes(names: np.ndarray) -> int:
    texts = [str(name) for name in names.tolist() if name is not None]
    return STRING_BYTES * len(texts) + len("".join(texts).encode())


def _as_json(name: Any) -> Any:
    name = name.item() if isinstance(name, np.generic) else name
    if isinstance(name, tuple):
        return list(map(_as_json, name))
    if isinstance(name, frozenset):
        return {"set": list(map(_as_json, sorted(name, key=spell)))}
    if not isinstance(name, int | float | str | None):
        raise ShoalError(
            f"a checkpoint holds ids that are integers, text, tuples or frozen sets, not {name!r}"
        )
    return name


def _from_json(name: Any) -> Any:
    if isinstance(name, dict):
        return frozenset(map(_from_json, name["set"]))
    return tuple(map(_from_json, name)) if isinstance(name, list) else name


def _rows(column: Any, rows: np.ndarray) -> Any:
    """Some distinct rows of a column, in order."""
    if len(rows) == len(column):
        return column
    return column[rows] if isinstance(column, np.ndarray) else column.take(rows)


def _differ(source: Keys, target: Keys) -> np.ndarray:
    rows = len(source[0])
    return (source[0] != target[0]) | (grown(source[1], rows) != grown(target[1], rows))


def _distinct(column: Any) -> Any:
    return distinct(column) if isinstance(column, np.ndarray) else column.unique()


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
