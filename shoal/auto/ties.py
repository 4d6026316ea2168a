"""What is remembered of the pairs that have met, and the clock by which they are forgotten."""

import math
from typing import Any

import numpy as np

from shoal.algorithms.arrays import distinct, including
from shoal.auto.constants import C
from shoal.auto.shards import Shard, Shards
from shoal.state.stored import Stored, Tree

PAIR_BYTES = 128
"""The charge for a pair: 24 at each end, the rows' spare room, and a review's working arrays."""


class Ties(Stored):
    """A row of ties for each node. A tie expires `memory` rounds after its last contact, unless
    edges are `lasting`. Expired ties linger until their row is swept, and readers skip them."""

    FIELDS = "entries active clock previous step memory floor cursor"

    def __init__(self, shards: Shards, lasting: bool) -> None:
        self.shards, self.lasting = shards, lasting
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
        self._arrivals: list[np.ndarray] = []
        self._present: np.ndarray | None = None

    @property
    def rows(self) -> np.ndarray:
        return self.shards.rows

    @property
    def horizon(self) -> float:
        """The time of the oldest contact that is remembered."""
        return 0.0 if self.lasting else max(self.clock - self.memory, self.floor)

    def absorb(self, adjacent: bool, rest: float) -> np.ndarray:
        """Add the shards' snapshot, `adjacent` to the last or after empty ones. Returns its
        nodes, in order."""
        self.previous = self.clock
        self.clock = max(self.clock + self.step, math.nextafter(self.clock, math.inf), 1e-9)
        times = float(self.horizon), float(self.previous) if adjacent else -1.0, float(self.clock)
        # While the memory is still filling, a full row gets more room.
        growth = 1.5 if self.lasting else min(max(1.5 * self.memory / (self.clock + 1), 1.5), 3.0)
        done = self._edit(_absorb, None, *times, rest, self.lasting, growth)
        self._arrivals += [arrived for _, arrived in done if len(arrived)]
        return done[0][0] if len(done) == 1 else np.sort(np.concatenate([own for own, _ in done]))

    def present(self) -> np.ndarray:
        """The slots that have ties, in order."""
        if self._present is None:
            slots = self._listed()
            self._present = slots[self.rows["length"][slots] > 0]
        return self._present

    def sweep(self, elapsed: float, memory: float) -> None:
        """Keep ties for so many rounds from now on. Purge rows in turn, each once in a memory."""
        self.floor, self.memory = self.horizon, memory
        slots = self._listed()
        if self.horizon > 0 and len(slots):
            count = min(int(elapsed / C.memory * len(slots)) + 1, len(slots))
            first = int(np.searchsorted(slots, np.int32(self.cursor)))
            turn = slots.take(np.arange(first, first + count), mode="wrap")
            self._edit(_purge, turn, self.horizon, False)
            self.cursor = int(turn[-1]) + 1
        self.active = slots[self.rows["room"][slots] > 0]

    def drop(self, slots: np.ndarray) -> None:
        """Forget every tie of these nodes. Costs their partners' rows."""
        partners = self.shards.ask(_partners, slots, given=[self.horizon]).results
        self._edit(_drop, distinct(slots, *partners).astype(np.int32), slots, self.horizon)

    def evict(self, most: int) -> int:
        """Forget the oldest ties, until `most` pairs or those of the latest snapshot are left."""
        slots = self.present()
        found = self.shards.ask(_times, slots, given=[self.horizon]).results
        times, counts = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(-times)
        if len(surplus := order[counts[order].cumsum() > 2 * most]):
            self.floor = float(min(np.nextafter(times[surplus[0]], np.inf), self.clock))
        self._edit(_purge, slots, self.horizon, True)
        return (int(counts.sum()) - self.entries) // 2

    def state(self) -> Tree:
        self._listed()
        return self.shards.state() | super().state()

    def restore(self, tree: Tree) -> None:
        own = self.schema().keys()
        super().restore({name: tree[name] for name in tree.keys() & own})
        self.shards.restore({name: tree[name] for name in tree.keys() - own})
        self._present = None

    def _edit(self, *edit: Any) -> list[Any]:
        results = self.shards.edit(*edit)
        self.entries, self._present = sum(self.shards.loads), None
        return results

    def _listed(self) -> np.ndarray:
        if self._arrivals:
            self.active, self._arrivals = including(self.active, distinct(*self._arrivals)), []
        return self.active


def _absorb(shard: Shard, *terms: float) -> tuple[np.ndarray, np.ndarray]:
    shard.kinds, shard.novelty, arrived = shard.arena.absorb(shard.snapshot, *terms)
    return shard.snapshot.nodes, arrived


def _purge(shard: Shard, slots: np.ndarray, horizon: float, repack: bool) -> None:
    shard.arena.purge(slots, horizon)
    if repack:
        shard.arena.repack()


def _partners(shard: Shard, slots: np.ndarray, horizon: float) -> np.ndarray:
    return shard.arena.partners(slots, horizon)


def _drop(shard: Shard, slots: np.ndarray, dropped: np.ndarray, horizon: float) -> None:
    shard.arena.drop(slots, dropped, horizon)


def _times(shard: Shard, slots: np.ndarray, horizon: float) -> tuple[np.ndarray, np.ndarray]:
    return shard.arena.times(slots, horizon)
