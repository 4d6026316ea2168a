"""Which of some nodes' ties are frozen for each purpose."""

from typing import NamedTuple

import numpy as np

from shoal.algorithms.scratch import scratch
from shoal.algorithms.threads import spread
from shoal.auto.frozen import (
    BATCH,
    ENTRY,
    HUB,
    PERIODS,
    Frozen,
    Scale,
    freeze,
    pool_periods,
)
from shoal.auto.replies import CELLS
from shoal.auto.rows import add_lengths
from shoal.auto.shards import Shard
from shoal.state.stored import as_bytes


class Reader(NamedTuple):
    """How ties are read at present. Each method runs at a shard."""

    scale: Scale
    usual: np.ndarray
    """As in `Calibration`."""
    period: float
    """The fewest entries in a period of steady activity."""

    def local_ties(
        self, shard: Shard, slots: np.ndarray, floors: np.ndarray, places: range = range(-1, -1)
    ) -> Frozen:
        """The ties since these floors, of nodes that the shard owns. Partners are slots, or else
        positions among the `places`."""
        bounds = np.zeros(len(slots) + 1, np.int64)
        size = add_lengths(slots, shard.arena.rows, bounds)
        starts, entries = np.zeros_like(bounds), scratch(size, ENTRY)
        state = *shard.arena.arrays, shard.known.profiles, self.scale, self.usual
        floors = np.maximum(floors, self.scale.horizon)

        def part(start: int, stop: int) -> tuple[int, int]:
            own, room = slice(start, stop), entries[bounds[start] : bounds[stop]]
            cells = scratch(CELLS * len(room) * self.scale.arcs, np.int32)
            given = places.start, len(places), np.zeros(1, BATCH), cells, starts[1:][own], room
            freeze(slots[own], floors[own], *state, *given)
            return start, stop

        for start, stop in spread(part, len(slots), 2 * size)[1:]:  # Close the gaps between them.
            count, to = starts[stop], starts[start]
            as_bytes(entries)[to : to + count] = as_bytes(entries)[bounds[start] :][:count]
            starts[start + 1 : stop + 1] += to
        return Frozen(starts, entries[: starts[-1]])

    def ties(self, shard: Shard, slots: np.ndarray, floors: np.ndarray) -> Frozen:
        """The same for any nodes."""
        return shard.ask(_since_floors, slots, floors, given=[self]).joined()

    def reviewed_ties(
        self, shard: Shard, slots: np.ndarray, first: int = 0, window: float = np.inf
    ) -> Frozen:
        """The ties of the last `window` rounds, of nodes that have the places from `first` on.
        Hubs are left out, and so is a tie from before either end moved."""
        given = self, range(first, first + len(slots)), self.scale.now - window
        frozen: Frozen = shard.ask(_since_moves, slots, given=given).joined()
        least = max(2.0 * np.count_nonzero(np.diff(frozen.starts)), self.period)
        pool_periods(frozen.entries, least, np.zeros(PERIODS, int))
        return frozen


def _since_floors(shard: Shard, slots: np.ndarray, floors: np.ndarray, reader: Reader) -> Frozen:
    return reader.local_ties(shard, slots, floors)


def _since_moves(
    shard: Shard, slots: np.ndarray, reader: Reader, places: range, earliest: float
) -> Frozen:
    profiles = shard.known.profiles
    floors = np.where(profiles["label"][slots] == HUB, np.inf, profiles["since"][slots])
    return reader.local_ties(shard, slots, np.maximum(floors, earliest), places)
