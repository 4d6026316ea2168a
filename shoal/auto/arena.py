"""The rows of one shard's nodes, and the room for them."""

from functools import partial

import numpy as np

from shoal.algorithms.arrays import distinct, spanned
from shoal.algorithms.scratch import scratch
from shoal.algorithms.threads import spread
from shoal.auto import rows
from shoal.auto.snapshot import Snapshot
from shoal.state.index import NO_SLOTS
from shoal.state.stored import Stored, Tree, grown

# A new arena is this many times its content. Untouched pages cost nothing, while copying does.
ARENA_ROOM = 4


class Arena(Stored):
    """Every slot has a row, which is empty if another shard owns it. What becomes of a row depends
    on that row alone, and not on where it lies."""

    FIELDS = "rows codes records"

    def __init__(self) -> None:
        self.rows = np.zeros(0, rows.ROW)
        self.codes, self.records = np.zeros(0, np.int32), np.zeros(0, rows.TIE)
        self.entries = 0
        """The length of all rows."""
        self._extent = self._roomiest = 0

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.rows, self.codes, self.records

    @property
    def nbytes(self) -> int:
        """The memory that has been written to."""
        return self.rows.nbytes + self._extent * (self.codes.itemsize + self.records.itemsize)

    def reserve(self, capacity: int) -> None:
        self.rows = grown(self.rows, capacity)

    def absorb(self, snapshot: Snapshot, *terms: float) -> tuple[np.ndarray, ...]:
        """Add a snapshot, on the terms of `rows.absorb`. Returns its entries' kinds and novelty,
        and the nodes that had no room."""
        nodes, starts, entries, weights = snapshot
        kinds, novelty = scratch(len(entries), np.uint8), scratch(len(entries), np.float32)
        cells, wanted = rows.sieve_cells(starts), np.zeros(len(nodes), np.int32)

        def part(again: bool, start: int, stop: int) -> int:
            own = nodes[start:stop], starts[start : stop + 1], entries, weights
            room = np.zeros(cells, np.int32), scratch(self._roomiest + 1, np.int32)
            given = *self.arrays, *terms, again
            return rows.absorb(*own, *given, *room, kinds, novelty, wanted[start:stop])

        self.entries += sum(spread(partial(part, False), len(nodes), len(entries) + 8 * len(nodes)))
        if not len(full := wanted.nonzero()[0]):
            return kinds, novelty, NO_SLOTS
        slots, rooms = nodes.take(full), wanted.take(full)
        arrived, needed = slots[self.rows["room"][slots] == 0], int(rooms.sum())
        self._make_room(needed)
        self._move(slots, rooms, *self.arrays[1:])
        self.entries += sum(spread(partial(part, True), len(nodes), needed))
        return kinds, novelty, arrived

    def purge(self, slots: np.ndarray, horizon: float) -> None:
        given, count = (*self.arrays, horizon), len(slots)
        self.entries -= sum(spread(lambda a, b: rows.purge(slots[a:b], *given), count, 32 * count))

    def positions(self, slots: np.ndarray, horizon: float) -> tuple[np.ndarray, np.ndarray]:
        """The owner and the place of each remembered tie of these nodes."""
        found = self.rows.take(slots)
        lengths = found["length"]
        places = spanned(found["start"], lengths)
        kept = self.records["last"][places] >= horizon
        return np.repeat(slots, lengths)[kept], places[kept]

    def partners(self, slots: np.ndarray, horizon: float) -> np.ndarray:
        return distinct(self.codes[self.positions(slots, horizon)[1]] >> 1)

    def times(self, slots: np.ndarray, horizon: float) -> tuple[np.ndarray, np.ndarray]:
        """The distinct times of these nodes' last contacts, and how many entries have each."""
        return np.unique(
            self.records["last"][self.positions(slots, horizon)[1]], return_counts=True
        )

    def drop(self, slots: np.ndarray, dropped: np.ndarray, horizon: float) -> None:
        """Take every tie of the `dropped` nodes out of these rows."""
        gone = np.zeros(len(self.rows), bool)
        gone[dropped] = True
        rows.disown(slots, gone, *self.arrays)
        self.entries -= int(self.rows["length"][slots[gone[slots]]].sum())
        self.rows["length"][slots[gone[slots]]] = 0
        self.purge(slots, horizon)

    def repack(self, more: int = 0) -> None:
        """Copy the rows to a new arena, without the gaps that moved ones have left."""
        slots, old = self.slots(), self.arrays[1:]
        rooms = self.rows["room"][slots]
        size, self._extent = ARENA_ROOM * (int(rooms.sum()) + more), 0
        self.codes, self.records = np.zeros(size, np.int32), np.zeros(size, rows.TIE)
        self._move(slots, rooms, *old)

    def slots(self) -> np.ndarray:
        """Those that have room. Costs every slot."""
        return np.flatnonzero(self.rows["room"]).astype(np.int32)

    def part(self) -> Tree:
        """The rows that are here, for `enter`."""
        slots = self.slots()
        return self.state() | {"slots": slots, "rows": self.rows.take(slots)}

    def enter(self, part: Tree) -> None:
        """Take in the rows of a `part`, of nodes that have none here."""
        slots, found = part["slots"], part["rows"]
        self._make_room(int(found["room"].sum()))
        self.rows[slots] = found
        self._move(slots, found["room"].copy(), part["codes"], part["records"])
        self.entries += int(found["length"].sum())

    def state(self) -> Tree:
        used = {"codes": self.codes[: self._extent], "records": self.records[: self._extent]}
        return super().state() | used

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self._extent, self.entries = len(self.codes), int(self.rows["length"].sum())
        self._roomiest = int(self.rows["room"].max(initial=0))

    def _make_room(self, needed: int) -> None:
        wasteful = self._extent > 4 * (self.entries + needed) + max(len(self.rows), rows.SIEVE)
        if wasteful or self._extent + needed > len(self.codes):
            self.repack(needed)

    def _move(self, slots: np.ndarray, rooms: np.ndarray, *source: np.ndarray) -> None:
        """Copy the rows that are given room from their codes and records to the arena's end."""
        places = rooms.cumsum() + (self._extent - rooms.astype(np.int64))
        self._extent += (total := int(rooms.sum()))
        self._roomiest = int(rooms.max(initial=self._roomiest))
        given = self.rows, *source, self.codes, self.records
        spread(
            lambda a, b: rows.relocate(slots[a:b], rooms[a:b], places[a:b], *given),
            len(slots),
            total,
        )


def cut(part: Tree, places: np.ndarray) -> Tree:
    """Some rows of an `Arena.part`, end to end."""
    if len(places) == len(part["slots"]):
        return part
    found = part["rows"].take(places)
    lengths, rooms = found["length"].copy(), found["room"].copy()
    codes, records = np.empty(lengths.sum(), np.int32), np.empty(lengths.sum(), rows.TIE)
    order, starts = np.arange(len(found), dtype=np.int32), lengths.cumsum() - lengths
    rows.relocate(order, rooms, starts, found, part["codes"], part["records"], codes, records)
    return {"slots": part["slots"][places], "rows": found, "codes": codes, "records": records}
