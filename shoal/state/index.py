"""From callers' ids to slots."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.algorithms import hashing
from shoal.algorithms.scratch import scratch
from shoal.algorithms.threads import spread
from shoal.cluster.crew import Crew, Site
from shoal.state.stored import grown

NO_SLOTS = np.empty(0, np.int32)

# Ids are looked up this many at a time, so that their keys stay in the cache.
PIECE = 1 << 15

# The bit of a key's tail that tells a target from a source, where there are two modes.
TARGET = 2

Keys = tuple[np.ndarray, np.ndarray]


class Index:
    """A hash table of keys. An integer and its decimal text have one key."""

    def __init__(self, two_modes: bool) -> None:
        self.two_modes = two_modes
        self.table = np.zeros(16, hashing.ENTRY)

    @property
    def nbytes(self) -> int:
        return self.table.nbytes

    def clear(self, capacity: int) -> None:
        """Start afresh, with room for so many keys to fill at most two thirds of the table."""
        self.table = np.zeros(1 << max(capacity * 3 // 2, 8).bit_length(), hashing.ENTRY)

    def insert(self, heads: np.ndarray, tails: np.ndarray, slots: np.ndarray) -> None:
        hashing.insert(self.table, heads, tails, slots)

    def remove(self, heads: np.ndarray, tails: np.ndarray) -> None:
        hashing.remove(self.table, heads, tails)

    def keys(self, column: Any, target: bool) -> Keys:
        """The tails may be empty, for all zeros."""
        heads, tails = _keys(column)
        if self.two_modes and (target or len(tails)):
            tails = grown(tails, len(heads)) & ~TARGET | np.int32(TARGET * target)
        return heads, tails

    def find(self, column: Any, target: bool) -> tuple[np.ndarray, int]:
        """The slot of each id in a column, or -1; and how many are -1."""
        slots = scratch(len(column), np.int32)
        if len(column) <= PIECE:
            return slots, hashing.find(self.table, *self.keys(column, target), slots)

        def find_pieces(start: int, stop: int) -> int:
            pieces = (slice(at, min(at + PIECE, stop)) for at in range(start, stop, PIECE))
            find = partial(hashing.find, self.table)
            return sum(find(*self.keys(column[piece], target), slots[piece]) for piece in pieces)

        return slots, sum(spread(find_pieces, len(slots)))


class SharedIndex(Index):
    """One of which every shard has a copy, so that it can look up the edges that it reads."""

    def __init__(self, two_modes: bool, crew: Crew) -> None:
        super().__init__(two_modes)
        self._copies = crew.start("index", _copy, two_modes)

    def clear(self, capacity: int) -> None:
        super().clear(capacity)
        self._copies.post(Index.clear, capacity)

    def insert(self, heads: np.ndarray, tails: np.ndarray, slots: np.ndarray) -> None:
        super().insert(heads, tails, slots)
        self._copies.post(Index.insert, heads, tails, slots)

    def remove(self, heads: np.ndarray, tails: np.ndarray) -> None:
        super().remove(heads, tails)
        self._copies.post(Index.remove, heads, tails)


def _copy(site: Site, two_modes: bool) -> Index:
    return Index(two_modes)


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
