"""Transition counts for the pairs of nodes that have met."""

from functools import partial
from typing import NamedTuple

import numpy as np

from shoal.algorithms import records, transitions
from shoal.algorithms.scratch import scratch
from shoal.algorithms.threads import spread, together
from shoal.state.stored import Stored, Tree, grown

# The index doubles when it is this full. It then has 5.3 to 10.7 bytes per pair.
MOST_LOAD = 0.75
PAIR_BYTES = records.PAIR.itemsize + 11

# The records grow by this factor. Untouched pages cost nothing, while copying them does.
ROOM = 4


class Transitions(NamedTuple):
    """Every pair with an edge in this snapshot or the last, in order of key."""

    keys: np.ndarray
    """`low << 32 | high`, of the two slots."""
    kinds: np.ndarray
    """ONSET, KEPT or ENDED."""
    pairs: np.ndarray
    """Positions in `Pairs.records`."""
    onsets: int
    edges: int


class Pairs(Stored):
    """One record per pair that has met (see `records.PAIR`), linked into a row per node.

    A pair has an edge now if its `last` equals `clock`; its endings are its onsets, less one if it
    has.
    To walk a row, start at `rows[slot]` and call `records.follow` until the pair is -1.
    """

    FIELDS = "records size blank rows live_keys live clock"

    def __init__(self) -> None:
        self.records = np.zeros(0, records.PAIR)
        self.size = 0
        """Records in use, blank ones included."""
        self.blank = 0
        self.rows = np.empty(0, np.int32)
        self.live_keys = np.empty(0, np.int64)
        """The keys of the latest snapshot, sorted."""
        self.live = np.empty(0, np.int32)
        """Their records."""
        self.clock = 0
        self._index = np.zeros(0, np.uint32)

    @property
    def count(self) -> int:
        """The pairs remembered."""
        return self.size - self.blank

    def used(self) -> np.ndarray:
        """A view of the records in use. Blank ones have a negative end and zero counts."""
        return self.records[: self.size]

    def reserve(self, capacity: int) -> None:
        """Make room for this many node slots."""
        self.rows = grown(self.rows, capacity, -1)

    def advance(
        self, source: np.ndarray, target: np.ndarray, first: bool, last_seen: np.ndarray, t: int
    ) -> Transitions:
        """Count the next snapshot, given as slots, and set its nodes' `last_seen` to t.

        Costs its edges and the last one's.
        """
        now = scratch(len(source), np.int64)
        transitions.pack(source, target, now)
        now.sort()
        room = len(now) + len(self.live)
        keys, pairs = scratch(room, np.int64), scratch(room, np.int32)
        kinds = scratch(room, np.uint8)
        live, places = scratch(len(now) + 1, np.int32), scratch(len(now) + 2, np.int32)
        edges, onsets = transitions.compare(
            now, self.live_keys, self.live, keys, kinds, pairs, live, places
        )
        count = len(self.live) + onsets
        self._make_room(self.size + onsets)
        self.clock = (self.clock + (count > 0)) % 2**31
        self.live_keys, self.live = now[:edges], live[:edges]
        shared = self.records, pairs, places, self.clock
        new = onsets, keys, self._index, self.rows, self.size, first
        kept = edges - onsets, self.live_keys, last_seen, t
        self.size, _ = together(
            partial(transitions.count_onsets, *shared, *new),
            partial(transitions.count_persistences, *shared, *kept),
            edges,
        )
        records.look_up(self.live, pairs)
        return Transitions(keys[:count], kinds[:count], pairs[:count], onsets, edges)

    def drop(self, slots: np.ndarray) -> None:
        """Forget every pair of these nodes, none of which has an edge now."""
        self.blank += records.unlink(self.records, self.rows, slots)

    def compact(self, most: int) -> int:
        """Remove blank records, and the faintest pairs beyond `most`; return how many of those.

        Pairs with an edge now always stay. Of equally faint pairs, the oldest go. Records move.
        """
        before, least, ties = self.count, -1.0, 0
        if (surplus := before - max(most, len(self.live))) > 0:
            onsets = self._onsets()
            onsets[self.live] = np.inf
            going = self.blank + surplus  # Blank records have no onsets, so they sort first.
            onsets.partition(going - 1)
            least = float(onsets[going - 1])
            ties = (
                surplus - int(np.count_nonzero(onsets[:going] < least)) + self.blank * (least > 0)
            )
            del onsets
        moved = scratch(self.size, np.int32)
        self.size = records.keep_only(self.records, self.clock, least, ties, moved)
        self.blank = 0
        records.look_up(self.live, moved)
        self._index.fill(0)
        self.rows.fill(-1)
        indexing = partial(records.fill_index, self._index, self.used())
        together(indexing, partial(records.link_rows, self.used(), self.rows), self.size)
        return before - self.size

    def state(self) -> Tree:
        return super().state() | {"records": self.used()}

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self._make_room(self.size)

    def _onsets(self) -> np.ndarray:
        """A copy of every record's onsets."""
        column, copy = self.used()["onsets"], scratch(self.size, np.float32)
        spread(lambda a, b: np.copyto(copy[a:b], column[a:b]), self.size, self.size // 8)
        return copy

    def _make_room(self, size: int) -> None:
        if size > len(self.records):
            self.records = grown(self.used(), ROOM * size)
        if size > MOST_LOAD * len(self._index):
            self._index = np.zeros(1 << int(size / MOST_LOAD).bit_length(), np.uint32)
            records.fill_index(self._index, self.used())
