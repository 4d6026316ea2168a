"""What is remembered of the pairs that have met, and the clock by which they are forgotten."""

import math
from functools import partial

import numpy as np

from shoal.algorithms.graph import distinct
from shoal.algorithms.scratch import scratch
from shoal.algorithms.threads import spread
from shoal.auto import rows
from shoal.auto.constants import C
from shoal.auto.snapshot import Snapshot
from shoal.state.stored import Stored, Tree, grown

PAIR_BYTES = 128
"""The charge for a pair: 24 at each end, the rows' spare room, and a review's working arrays."""

# A new arena is this many times its content. Untouched pages cost nothing, while copying does.
ARENA_ROOM = 4


class Ties(Stored):
    """A row of ties for each node. A tie expires `memory` rounds after its last contact, unless
    edges are `lasting`. Expired ties linger until their row is swept, and readers skip them."""

    FIELDS = "rows codes records entries active clock previous step memory floor cursor"

    def __init__(self, lasting: bool) -> None:
        self.lasting = lasting
        self.rows = np.zeros(0, rows.ROW)
        self.codes, self.records = np.zeros(0, np.int32), np.zeros(0, rows.TIE)
        self.entries = 0
        """The length of all rows."""
        self.active = np.zeros(0, np.int32)
        """The slots that have ties, and some that had."""
        self.clock, self.previous, self.step = 0.0, -1.0, 0.0
        """The time of the latest snapshot and of the one before, and how long the latest took."""
        self.memory = C.memory
        self.floor = 0.0
        """Ties before this time are gone, whatever the memory is now."""
        self.cursor = 0
        self._latest = self.codes
        """While any scratch array lives, the memory of the others is kept for the next update."""
        self._extent = 0
        self._arrivals: list[np.ndarray] = []

    @property
    def arena(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.rows, self.codes, self.records

    @property
    def horizon(self) -> float:
        """The time of the oldest contact that is remembered."""
        return 0.0 if self.lasting else max(self.clock - self.memory, self.floor)

    def reserve(self, capacity: int) -> None:
        self.rows = grown(self.rows, capacity)

    def absorb(
        self, snapshot: Snapshot, adjacent: bool, rest: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add a snapshot that has entries, `adjacent` to the last or after empty ones. Returns
        their kinds and novelty."""
        nodes, starts, entries, weights = snapshot
        self.previous = self.clock
        self.clock = max(self.clock + self.step, math.nextafter(self.clock, math.inf), 1e-9)
        kinds, novelty = scratch(len(entries), np.uint8), scratch(len(entries), np.float32)
        self._latest = kinds
        longest, wanted = int(self.rows["length"][nodes].max()), np.zeros(len(nodes), np.int32)
        times = float(self.horizon), float(self.previous) if adjacent else -1.0, float(self.clock)
        # While the memory is still filling, a full row gets more room.
        growth = 1.5 if self.lasting else min(max(1.5 * self.memory / (self.clock + 1), 1.5), 3.0)

        def part(again: bool, start: int, stop: int) -> int:
            own = nodes[start:stop], starts[start : stop + 1], entries, weights
            room = np.zeros(rows.SIEVE, np.int32), np.empty(longest + 1, np.int32)
            given = *self.arena, *times, rest, self.lasting, growth, again
            return rows.absorb(*own, *given, *room, kinds, novelty, wanted[start:stop])

        self.entries += sum(spread(partial(part, False), len(nodes), len(entries)))
        if needed := int(wanted.sum()):
            self._make_room(nodes, wanted, needed)
            self.entries += sum(spread(partial(part, True), len(nodes), needed // 2))
        return kinds, novelty

    def present(self) -> np.ndarray:
        """The slots that have ties, in order."""
        slots = self._listed()
        return slots[self.rows["length"][slots] > 0]

    def sweep(self, elapsed: float, memory: float) -> None:
        """Keep ties for so many rounds from now on. Purge rows in turn, each once in a memory."""
        self.floor, self.memory = self.horizon, memory
        slots = self._listed()
        if self.horizon > 0 and len(slots):
            count = min(int(elapsed / C.memory * len(slots)) + 1, len(slots))
            first = int(np.searchsorted(slots, np.int32(self.cursor)))
            turn = slots.take(np.arange(first, first + count), mode="wrap")
            given = *self.arena, self.horizon
            self.entries -= sum(
                spread(lambda a, b: rows.purge(turn[a:b], *given), count, 8 * count)
            )
            self.cursor = int(turn[-1]) + 1
        self.active = slots[self.rows["room"][slots] > 0]

    def positions(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The owner and the place in the arena of each remembered tie of these nodes."""
        found = self.rows.take(slots)
        lengths = found["length"]
        places = np.repeat(found["start"] - (lengths.cumsum() - lengths), lengths)
        places += np.arange(len(places))
        kept = self.records["last"][places] >= self.horizon
        return np.repeat(slots, lengths)[kept], places[kept]

    def drop(self, slots: np.ndarray) -> None:
        """Forget every tie of these nodes. Costs their partners' rows."""
        partners = np.union1d(self.codes[self.positions(slots)[1]] >> 1, slots).astype(np.int32)
        gone = np.zeros(len(self.rows), bool)
        gone[slots] = True
        rows.disown(partners, gone, *self.arena)
        self.entries -= int(self.rows["length"][slots].sum())
        self.rows["length"][slots] = 0
        self.entries -= rows.purge(partners, *self.arena, self.horizon)

    def evict(self, most: int) -> int:
        """Forget the oldest ties, until `most` pairs or those of the latest snapshot are left."""
        slots = self.present()
        times = self.records["last"][self.positions(slots)[1]]
        if len(times) > 2 * most:
            last_to_go = np.partition(times, -2 * most - 1)[-2 * most - 1]
            self.floor = float(min(np.nextafter(last_to_go, np.inf), self.clock))
        self.entries -= rows.purge(slots, *self.arena, self.horizon)
        self._repack(0)
        return (len(times) - self.entries) // 2

    def state(self) -> Tree:
        self._listed()
        used = {"codes": self.codes[: self._extent], "records": self.records[: self._extent]}
        return super().state() | used

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self._extent = len(self.codes)

    def _listed(self) -> np.ndarray:
        if self._arrivals:
            self.active, self._arrivals = distinct(self.active, *self._arrivals), []
        return self.active

    def _make_room(self, nodes: np.ndarray, wanted: np.ndarray, needed: int) -> None:
        """Move the rows that want more room."""
        if len(arrived := nodes[self.rows["room"][nodes] == 0]):
            self._arrivals.append(arrived)
        wasteful = self._extent > 4 * (self.entries + needed) + rows.SIEVE
        if wasteful or self._extent + needed > len(self.codes):
            self._repack(needed)
        self._move(nodes, wanted, self.codes, self.records)

    def _repack(self, more: int) -> None:
        """Copy the rows to a new arena, without the gaps that moved ones have left."""
        slots = self._listed()
        rooms = self.rows["room"][slots]
        size, self._extent = ARENA_ROOM * (int(rooms.sum()) + more), 0
        codes, records = np.zeros(size, np.int32), np.zeros(size, rows.TIE)
        self._move(slots, rooms, codes, records)
        self.codes, self.records = codes, records

    def _move(self, slots: np.ndarray, rooms: np.ndarray, *arena: np.ndarray) -> None:
        places = rooms.cumsum() + (self._extent - rooms.astype(np.int64))
        self._extent += (total := int(rooms.sum()))
        spread(
            lambda a, b: rows.relocate(slots[a:b], rooms[a:b], places[a:b], *self.arena, *arena),
            len(slots),
            total // 4,
        )
