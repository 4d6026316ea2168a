"""Transition counts for the pairs of nodes that have met."""

from typing import NamedTuple

import numpy as np

from shoal.algorithms import transitions
from shoal.state.stored import Stored, Tree, grown

# The index doubles when it is this full. It then has 5.3 to 10.7 bytes per pair.
MOST_LOAD = 0.75
PAIR_BYTES = transitions.PAIR.itemsize + 11

# Counts are rescaled before `unit` nears the top of float32.
MOST_UNIT = 1e24


class Transitions(NamedTuple):
    """Every pair with an edge in this snapshot or the last, in order of key."""

    keys: np.ndarray
    """`low << 32 | high`, of the two slots."""
    kinds: np.ndarray
    """ONSET, KEPT or ENDED."""
    pairs: np.ndarray
    """Positions in `Pairs.records`."""
    repeats: np.ndarray
    """The pair's earlier onsets for an onset, its earlier persistences for a persistence."""
    onsets: int
    edges: int


class Pairs(Stored):
    """One record per pair that has met (see `transitions.PAIR`), linked into a row per node.

    A pair has an edge now if its `last` equals `clock`; its endings are its onsets, less one if it
    has. Counts are stored in multiples of `unit`, which is 1 unless the method fades them.
    To walk a row, start at `rows[slot]` and call `transitions.follow` until the pair is -1.
    """

    def __init__(self) -> None:
        self.records = np.zeros(0, transitions.PAIR)
        self.size = 0
        """Records in use, blank ones included."""
        self.blank = 0
        self.rows = np.empty(0, np.int32)
        self.live_keys = np.empty(0, np.int64)
        """The keys of the latest snapshot, sorted."""
        self.live = np.empty(0, np.int32)
        """Their records."""
        self.clock = 0
        self.unit = 1.0
        self.refractory = 0.0
        """Set by a method that counts an onset in part if it comes sooner after the last edge."""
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

    def advance(self, source: np.ndarray, target: np.ndarray, first: bool) -> Transitions:
        """Count the next snapshot, given as slots. Costs its edges and the last one's."""
        now = transitions.pack(source, target)
        now.sort()
        now, keys, kinds, pairs, places, onsets = transitions.compare(
            now, self.live_keys, self.live
        )
        self._make_room(self.size + onsets)
        if len(keys):
            self.clock = (self.clock + 1) % 2**31
        self.size, repeats = transitions.count_edges(
            self.records,
            self._index,
            self.rows,
            self.size,
            keys,
            kinds,
            pairs,
            places,
            self.unit,
            self.clock,
            first,
            self.refractory,
        )
        self.live_keys, self.live = now, pairs.take(places)
        return Transitions(keys, kinds, pairs, repeats, onsets, len(now))

    def fade(self, factor: float) -> None:
        """Multiply every count by `factor`, in constant time but for a rare rescaling."""
        self.unit /= factor
        if self.unit > MOST_UNIT:
            for field in ("onsets", "persistences"):
                self.used()[field] /= self.unit
            self.unit = 1.0

    def drop(self, slots: np.ndarray) -> None:
        """Forget every pair of these nodes, none of which has an edge now."""
        self.blank += transitions.unlink(self.records, self.rows, slots)

    def compact(self, most: int) -> int:
        """Remove blank records, and the faintest pairs beyond `most`; return how many of those.

        Pairs with an edge now always stay. Of equally faint pairs, the oldest go. Records move.
        """
        records = self.used()
        keep = (records["low"] >= 0) & (records["high"] >= 0)
        before = self.count
        most = max(most, len(self.live))
        if before > most:
            weight = np.where(keep, records["onsets"], np.float32(-1))
            weight[self.live] = np.inf
            cut = np.partition(weight, -most)[-most] if most else np.inf
            keep = weight > cut
            keep[np.flatnonzero(weight == cut)[::-1][: most - np.count_nonzero(keep)]] = True
        self.size, self.blank = transitions.keep_only(self.records, self.rows, keep, self.live), 0
        self._reindex(len(self._index))
        return before - self.size

    def state(self) -> Tree:
        return super().state() | {"records": self.used()}

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self._make_room(self.size)

    def _make_room(self, size: int) -> None:
        if size > len(self.records):
            self.records = grown(self.used(), 2 * size)
        if size > MOST_LOAD * len(self._index):
            self._reindex(1 << int(size / MOST_LOAD).bit_length())

    def _reindex(self, cells: int) -> None:
        self._index = np.zeros(cells, np.uint32)
        transitions.fill_index(self._index, self.used())
