"""A belief about every node's community, carried from one snapshot to the next."""

from functools import partial
from typing import Any

import numpy as np

from shoal.algorithms.auto import filtering
from shoal.algorithms.auto.beliefs import CANDIDATES, REST, Beliefs, workspace
from shoal.algorithms.auto.filtering import CORRECT, PREDICT
from shoal.algorithms.auto.incidence import Incidence
from shoal.algorithms.threads import is_shared, spread
from shoal.state.estimates import Estimates
from shoal.state.stored import Stored, grown


class Filter(Stored):
    """The arrays of `Beliefs` for every slot, and what it has tallied since they were read."""

    FIELDS = "names odds jumps frozen tallies"

    def __init__(self) -> None:
        self.clear()
        self._workspace = workspace(0)

    @property
    def beliefs(self) -> Beliefs:
        return Beliefs(self.names, self.odds, self.jumps)

    def clear(self) -> None:
        """Give up the memory."""
        self.names, self.odds, self.jumps = Beliefs.blank(0)
        self.frozen = np.zeros(0, np.int32)
        """Each slot's best name when the epoch began, or when communities were last renumbered."""
        self.tallies = np.zeros((1, filtering.TALLIES), np.int64)

    def reserve(self, capacity: int) -> None:
        self.names, self.odds, self.jumps = (grown(array, capacity) for array in self.beliefs)
        self.frozen = grown(self.frozen, capacity)

    def drop(self, slots: np.ndarray) -> None:
        for array in (*self.beliefs, self.frozen):
            array[slots] = 0

    def seed(self, slots: np.ndarray, beliefs: Beliefs, clock: int) -> None:
        """Replace these slots' beliefs."""
        self.names[slots], self.odds[slots], self.jumps[slots] = beliefs.names, beliefs.odds, 0
        self.names[slots, REST] = clock

    def pin(self, labels: np.ndarray, confidence: np.ndarray, clock: int) -> None:
        """Replace the first len(labels) beliefs by one candidate each."""
        beliefs = Beliefs.blank(len(labels))
        beliefs.names[:, 0] = labels + 1
        beliefs.odds[:, 0], beliefs.odds[:, REST] = confidence, 1 - confidence
        self.seed(np.arange(len(labels)), beliefs, clock)

    def freeze(self) -> None:
        self.frozen[:] = self.names[:, 0]

    def earlier(self, slots: np.ndarray, count: int) -> np.ndarray:
        """These slots' labels at the last `freeze`, with `count` for none."""
        names = self.frozen.take(slots)
        return np.where(names > 0, names - 1, np.int32(count))

    def candidates(self, slot: int) -> list[tuple[int, float]]:
        pairs = zip(self.names[slot, :CANDIDATES], self.odds[slot, :CANDIDATES], strict=True)
        return [(int(name) - 1, float(odds)) for name, odds in pairs if name]

    def step(
        self,
        incidence: Incidence,
        estimates: Estimates,
        clock: int,
        messages: np.ndarray,
        drift: float,
        trust: float,
    ) -> None:
        """Update the nodes of a snapshot's transitions. `messages` is scratch, a row per slot."""
        model, size = estimates.model, len(incidence.nodes)
        rates = estimates.kept_ratio, estimates.ended_ratio, drift, trust
        given = self.names, self.odds, self.jumps, *incidence, model, *rates, clock, messages
        if is_shared(cost := len(incidence.entries) // 4):
            for stage in (PREDICT, CORRECT):
                self.tallies += sum(spread(partial(self._share, given, stage), size, cost))
            return
        if len(self._workspace[0]) != len(model):
            self._workspace = workspace(len(model))
        filtering.step(*given, PREDICT | CORRECT, 0, size, self.tallies, *self._workspace)

    def take_tallies(self, rows: int) -> np.ndarray:
        """Hand over the tallies, and start new ones with this many rows."""
        tallies, self.tallies = self.tallies, np.zeros((rows, filtering.TALLIES), np.int64)
        return tallies

    def _share(self, given: tuple[Any, ...], stage: int, start: int, stop: int) -> np.ndarray:
        """One thread's part of a stage, with tallies of its own."""
        tallies = np.zeros_like(self.tallies)
        filtering.step(*given, stage, start, stop, tallies, *workspace(len(tallies)))
        return tallies
