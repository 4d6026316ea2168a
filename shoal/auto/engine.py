"""The default method's state, and the reading of it that the filter and upkeep share."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from shoal.algorithms.scratch import scratch
from shoal.algorithms.threads import spread
from shoal.auto.calibration import Calibration
from shoal.auto.constants import C
from shoal.auto.description import summed
from shoal.auto.drift import Drift
from shoal.auto.estimates import Estimates
from shoal.auto.frozen import (
    ENTRY,
    HUB,
    MIDDLE,
    PERIODS,
    Frozen,
    Scale,
    age_bins,
    freeze,
    pool_periods,
)
from shoal.auto.labels import Labels
from shoal.auto.model import RATES, Chain, Model, rates_of
from shoal.auto.posterior import BELIEF, infer
from shoal.auto.ties import Ties
from shoal.state.method import Context
from shoal.state.stored import Stored

# Nodes are frozen and inferred in lots of about this many entries, which stay in the cache.
LOT = 1 << 15


class Engine(Stored):
    """Ties, labels, and the model that was last fitted to them."""

    FIELDS = "ties labels calibration drift estimates rates population past sizes volumes"

    def __init__(self, context: Context) -> None:
        self.context, self.arcs = context, context.directed or context.bipartite
        self.ties, self.labels = Ties(context.lasting), Labels(context)
        self.calibration, self.drift, self.estimates = Calibration(), Drift(), Estimates()
        self.rates = np.zeros(0, RATES)
        self.population = 1.0
        """The effective number of active nodes: the perplexity of their shares of the ties."""
        self.past = 0.0
        """The entries that there were about `C.recent` rounds ago."""
        self.sizes, self.volumes = np.zeros(0), np.zeros(0)
        """Each community's active members, and their ties' ends."""

    @property
    def count(self) -> int:
        """The communities that have active members."""
        return int(np.count_nonzero(self.sizes))

    @property
    def grown(self) -> bool:
        """Whether most ties are not recent. Until then, there is no past to have changed from."""
        return self.past > self.ties.entries * 2 / 3

    @property
    def support(self) -> float:
        """The nats that a tie typically says for its partner's community, marks aside."""
        ratio = np.sum(self.rates["ratio"] * self.volumes) / max(self.volumes.sum(), 1e-9)
        return float(np.log(max(ratio, 1)))

    def model(self) -> Model:
        after = age_bins(np.maximum(MIDDLE - (self.ties.clock - self.ties.previous), 0))
        inertia = min(self.calibration.dispersion, C.shrinkage**2) ** 0.5
        chain = Chain(self.drift.hazard, inertia, *self.estimates.durations)
        return Model(self.rates, self.calibration.lifts, chain, after, self.drift.trust)

    def pull(self) -> np.ndarray:
        """For each two classes, a tie's weight in a proposal: its nats, as far as they are for."""
        nats = np.log(self.calibration.lifts) + min(self.support, 1)
        return np.maximum(nats, nats.max() / 50) if nats.max() > 0.5 else np.ones_like(nats)

    def tick(self, elapsed: float) -> np.ndarray:
        """Forget and learn what these rounds call for. Returns the active slots, and costs them."""
        ties, calibration = self.ties, self.calibration
        ties.sweep(elapsed, min(max(C.store / self.population, C.memory / 4), C.memory))
        slots = self.refit()
        self.past += (ties.entries - self.past) * -math.expm1(-elapsed / C.recent)
        self.drift.count_moves(self.labels, slots, ties.clock, elapsed, self.count)
        blindness = max(1 - self.support / max(calibration.noise, 1e-9), 0)
        self.drift.learn_hazard(calibration.dispersion, blindness)
        return slots

    def refit(self) -> np.ndarray:
        """Bring the rates up to date with the labels. Returns the active slots, and costs them."""
        slots, communities = self.ties.present(), self.labels.communities
        membership, rows, count = self.context.membership, self.ties.rows, len(communities)
        lengths = rows["length"][slots].astype(float)
        if len(slots):
            total = lengths.sum()
            self.population = float(total / np.exp(np.sum(lengths * np.log(lengths)) / total))
        numbers = membership.labels.take(slots) + 1
        lengths *= self.labels.profiles["label"][slots] >= 0
        self.sizes = np.bincount(numbers, minlength=count + 1)[1:].astype(float)
        self.volumes = np.bincount(numbers, lengths, count + 1)[1:].astype(float)
        incoming = self.volumes / 2
        if self.arcs:
            incoming = summed(rows["incoming"][slots] * (lengths > 0), numbers, count + 1)[1:]
        if count:
            self.rates = rates_of(
                np.maximum(self.sizes, membership.sizes > 0),
                np.column_stack([self.volumes - incoming, incoming]),
                *(communities["inside"], np.zeros(count, int), 1 / self.calibration.lifts.max()),
                *(self.context.levels.parents(), communities["kin"]),
            )
        return slots

    def revisit(self, slots: np.ndarray) -> None:
        """Work out these nodes' posteriors, all from the beliefs as they are, and adopt them."""
        labels, now, sizes = self.labels, self.ties.clock, self.context.membership.sizes
        if not len(slots):
            return
        if np.count_nonzero(sizes) == 1:
            labels.place(slots, int(sizes.argmax()), 1.0, now)
            return
        labels.beliefs["settled"][slots] = now - labels.watches["labelled"][slots]
        found, total = np.empty(len(slots), BELIEF), int(self.ties.rows["length"][slots].sum())
        model, lot = self.model(), max(LOT * len(slots) // (total + 1), 1)

        def part(start: int, stop: int) -> None:
            for first in range(start, stop, lot):
                rows = slice(first, min(first + lot, stop))
                infer(self.own_ties(slots[rows]), slots[rows], labels.beliefs, model, found[rows])

        spread(part, len(slots), total)
        labels.believe(slots, found, now)

    def own_ties(self, slots: np.ndarray) -> Frozen:
        """The ties that speak of where these nodes are."""
        return self._freeze(slots, self.labels.floors[slots], True, -1)

    def all_ties(self, slots: np.ndarray) -> Frozen:
        """These nodes' ties, whoever has moved since."""
        return self._freeze(slots, np.zeros(len(slots)), False, -1)

    @contextmanager
    def placing(self, slots: np.ndarray) -> Iterator[None]:
        """A context in which these nodes have their places, for `reviewed_ties`."""
        self.labels.profiles["place"][slots] = np.arange(len(slots))
        yield
        self.labels.profiles["place"][slots] = -1

    def reviewed_ties(self, slots: np.ndarray, first: int = 0, window: float = np.inf) -> Frozen:
        """The ties of the last `window` rounds, of nodes that have the places from `first` on.
        Hubs are left out, and so is a tie from before either end moved."""
        profiles = self.labels.profiles
        floors = np.where(profiles["label"][slots] == HUB, np.inf, profiles["since"][slots])
        frozen = self._freeze(slots, np.maximum(floors, self.ties.clock - window), True, first)
        least = max(2.0 * np.count_nonzero(np.diff(frozen.starts)), C.period)
        pool_periods(frozen.entries, least, np.zeros(PERIODS, int))
        return frozen

    def _freeze(self, slots: np.ndarray, floors: np.ndarray, moves: bool, first: int) -> Frozen:
        ties, marks = self.ties, self.calibration
        size = int(ties.rows["length"][slots].sum())
        starts, entries = np.empty(len(slots) + 1, np.int64), scratch(size + 1, ENTRY)
        scale = Scale(
            now=ties.clock,
            horizon=ties.horizon,
            period=np.inf if ties.lasting else C.memory / PERIODS,
            arcs=self.arcs,
            moves=moves,
            fresh=self.estimates.fresh,
            step=ties.clock - ties.previous,
            rest=C.rest * marks.dispersion,
            centre=marks.centre,
            spread=marks.spread,
        )
        state = *ties.arena, self.labels.profiles, scale, marks.repeats
        freeze(slots, np.maximum(floors, ties.horizon), *state, first, starts, entries)
        return Frozen(starts, entries[: starts[-1]])
