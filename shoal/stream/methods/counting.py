"""The methods that rest on exact transition counts for every pair that has met."""

import warnings
from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shoal.algorithms.records import row_of
from shoal.errors import ShoalError
from shoal.state.budget import REFILL
from shoal.state.index import NO_SLOTS
from shoal.state.method import Contacts, Context, Method, Ties
from shoal.state.pairs import PAIR_BYTES, Pairs, Transitions

# Whatever the budget, records are numbered in 32 bits.
MOST_PAIRS = 1 << 30


class Step(NamedTuple):
    """One snapshot, which `Pairs` has already counted."""

    t: int
    first: bool
    skipped: int
    """Empty snapshots since the last step. If there are any, the last step was empty too."""
    arrived: np.ndarray
    transitions: Transitions


class Counting(Method):
    """Keeps `Pairs`, and hands each snapshot's transitions to `step`."""

    FIELDS = "_pairs"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        for kind in ("directed", "bipartite", "lasting"):
            if getattr(context, kind):
                raise ShoalError(f'only the method "auto" takes {kind} edges')
        self._pairs = Pairs()
        self._warned = False

    def take(self, contacts: Contacts) -> tuple[int, int]:
        t, first, skipped, arrived, source, target, weight, _ = contacts
        if weight is not None and not self._warned and np.ptp(weight[weight > 0].tolist() or 0):
            self._warned = True
            warnings.warn('this method ignores weights; "auto" uses them', stacklevel=4)
        if skipped and len(self._pairs.live):
            self._advance(t - skipped, False, 0, NO_SLOTS, NO_SLOTS, NO_SLOTS)
            skipped -= 1
        self._advance(t, first, skipped, arrived, source, target)
        return len(self._pairs.live), 0

    @abstractmethod
    def step(self, step: Step) -> None:
        """Take in a snapshot, and report through `Membership.assign` or `adopt`."""

    @abstractmethod
    def pair_weights(self, slot: int, others: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """A node's row of M, for these records."""

    def compacted(self) -> None:
        """React to `Pairs.compact`: records have moved, and faint pairs may have gone."""

    def reserve(self, capacity: int) -> None:
        self._pairs.reserve(capacity)

    def drop(self, slots: np.ndarray) -> None:
        self._pairs.drop(slots)

    def pair_count(self) -> int:
        return self._pairs.count

    def pair_bytes(self, more: int = 0) -> int:
        return (self._pairs.size + more) * PAIR_BYTES

    def fit(self, allowed: int) -> int:
        pairs = self._pairs
        most = max(min(allowed // PAIR_BYTES, MOST_PAIRS), int(len(pairs.live) / REFILL))
        if pairs.size <= most and pairs.blank <= pairs.count + self._nodes.capacity:
            return 0
        evicted = pairs.compact(int(most * REFILL) if pairs.size > most else pairs.count)
        self.compacted()
        return evicted

    def ties(self) -> Ties:
        records = self._pairs.used()
        records = records[(records["low"] >= 0) & (records["high"] >= 0)]
        return Ties(records["low"], records["high"], records["onsets"] + records["persistences"])

    def neighbours(self, slot: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        others, row = row_of(self._pairs.records, self._pairs.rows, slot)
        records = self._pairs.records[row]
        traffic = records["onsets"] + records["persistences"]
        return others, self.pair_weights(slot, others, row), traffic

    def summed[T](self, work: Callable[[Ties], T], twice: bool = False, rates: bool = False) -> T:
        source, target, amounts = self.ties()
        if rates:
            keys = source.astype(np.int64) << 32 | target
            amounts = np.isin(keys, self._pairs.live_keys).astype(float)
        if twice:
            source, target = np.append(source, target), np.append(target, source)
        return work(Ties(source, target, np.tile(amounts, 1 + twice)))

    def _advance(
        self,
        t: int,
        first: bool,
        skipped: int,
        arrived: np.ndarray,
        source: np.ndarray,
        target: np.ndarray,
    ) -> None:
        transitions = self._pairs.advance(source, target, first, self._nodes.last_seen, t)
        self.step(Step(t, first, skipped, arrived, transitions))
