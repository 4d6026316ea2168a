"""Callers' node ids, and the slots that stand for them in every per-node array."""

from functools import partial
from typing import Any

import numpy as np

from shoal.algorithms.jit import kernel
from shoal.algorithms.threads import together
from shoal.cluster.crew import Crew
from shoal.errors import ShoalError
from shoal.state.columns import spell
from shoal.state.edges import Edges, as_edges
from shoal.state.index import NO_SLOTS, TARGET, Index, SharedIndex
from shoal.state.partition import SIDES
from shoal.state.pieces import distinct_ids, rows_of
from shoal.state.stored import Stored, Tree, grown

VACANT = np.iinfo(np.int64).max
"""The `last_seen` of a slot without a node: it never counts as silent."""

# A tie holds twice its partner's slot, plus one, in 31 bits.
MOST_NODES = 1 << 30

# Silent nodes are looked for in blocks of this many slots, each with a bound on its oldest.
BLOCK = 1024
# What Python takes for a string, besides its text.
STRING_BYTES = 64


class Nodes(Stored):
    """The nodes now known. An integer and its decimal text are one node; slots are reused.

    New nodes take slots in the order of their ids, so that the order of edges has no effect.
    """

    FIELDS = "extent count heads tails last_seen free"

    def __init__(self, two_modes: bool = False, crew: Crew | None = None) -> None:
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
        self.index = SharedIndex(two_modes, crew) if crew else Index(two_modes)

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
        return self.index.find(column, target)[0]

    def look_up(self, ids: Any, target: bool = False) -> np.ndarray:
        """`find`, for ids as a caller holds them."""
        return self.find(_listed(ids).source, target)

    def enter(self, ids: Any, target: bool, t: int) -> np.ndarray:
        """Add nodes without edges, and return their slots."""
        edges = _listed(ids)
        unused = {"source" if target else "target": edges.source[:0]}
        self.admit(edges._replace(**unused), t)
        return self.find(edges.source, target)

    def count_unknown(self, edges: Edges) -> int:
        """How many nodes these edges name that are not known."""
        ends = [
            rows_of(c, np.flatnonzero(self.find(c, bool(s)) < 0)) for s, c in enumerate(edges[:2])
        ]
        return len(self._distinct_keys(*ends)[-1])

    def admit(self, strangers: Edges | None, t: int) -> np.ndarray:
        """`add` the nodes that arrive at t, if any do."""
        if strangers is None:
            return NO_SLOTS
        slots = self.add(strangers)
        self.last_seen[slots] = t
        self._oldest[slots // BLOCK] = np.minimum(self._oldest[slots // BLOCK], t)
        return slots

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
        self.heads[slots], self.tails[slots] = keys = heads[order], tails[order]
        self.index.insert(*keys, slots)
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
        self.index.remove(self.heads[slots], self.tails[slots])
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

    def _distinct_keys(self, source: Any, target: Any) -> tuple[Any, ...]:
        """Each column's distinct ids; their keys, end to end; and the distinct keys' order."""
        columns = together(
            partial(distinct_ids, source), partial(distinct_ids, target), len(source)
        )
        keys = self.index.keys(columns[0], False), self.index.keys(columns[1], True)
        heads = np.concatenate([head for head, _ in keys])
        tails = np.concatenate([grown(tail, len(head)) for head, tail in keys])
        order = np.lexsort((heads, tails))
        first = np.ones(len(order), bool)
        first[1:] = (np.diff(heads[order]) != 0) | (np.diff(tails[order]) != 0)
        return columns, heads, tails, order[first]

    def _take_slots(self, wanted: int) -> np.ndarray:
        if self.count + wanted > MOST_NODES:
            raise ShoalError(f"a graph may have {MOST_NODES:,} nodes: set forget_after")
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
        """Rebuild what is derived: the index, and the block bounds."""
        slots = self.occupied()
        self.index.clear(self.capacity)
        self.index.insert(self.heads[slots], self.tails[slots], slots)
        self._oldest = np.full(self.capacity // BLOCK + 1, -VACANT)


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
