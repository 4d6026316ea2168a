"""The default method's state, and the reading of it that the filter and upkeep share."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from shoal.algorithms.approximate import log
from shoal.algorithms.jit import kernel
from shoal.algorithms.scratch import scratch
from shoal.algorithms.threads import spread
from shoal.auto.calibration import Calibration
from shoal.auto.constants import C
from shoal.auto.description import Kind
from shoal.auto.drift import Drift
from shoal.auto.estimates import Estimates
from shoal.auto.frozen import (
    BATCH,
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
from shoal.auto.model import RATES, Chain, Model, pull_of, rates_of
from shoal.auto.posterior import BELIEF, NEVER, infer
from shoal.auto.propagation import MOST_COMMUNITIES, propagate
from shoal.auto.seating import seats
from shoal.auto.ties import Ties
from shoal.state.method import Context
from shoal.state.stored import Stored

# Nodes are frozen and inferred in lots of about this many entries, which stay in the cache.
LOT = 1 << 15
# The share of a lasting edge's evidence that is dated now. Else one new edge could move a node.
STANDING = 0.1


class Engine(Stored):
    """Ties, labels, and the model that was last fitted to them."""

    FIELDS = "ties labels calibration drift estimates rates population past grown sizes volumes"

    def __init__(self, context: Context) -> None:
        self.context, self.arcs = context, context.directed or context.bipartite
        self.ties, self.labels = Ties(context.lasting), Labels(context)
        self.calibration, self.drift, self.estimates = Calibration(), Drift(), Estimates()
        self.rates = np.zeros(0, RATES)
        self.population = 1.0
        """The effective number of active nodes: the perplexity of their shares of the ties."""
        self.past = 0.0
        """The entries that there were about `C.recent` rounds ago."""
        self.grown = False
        """Whether there is a past to have changed from. It takes two thirds of the ties to make
        one, and then a third to keep it."""
        self.sizes, self.volumes = np.zeros(0), np.zeros(0)
        """Each community's active members, and their ties' ends."""

    @property
    def count(self) -> int:
        """The communities that have active members."""
        return int(np.count_nonzero(self.sizes))

    @property
    def kind(self) -> Kind:
        """Marks count for less where habits come in bursts. A few who are together all have many
        heavy contacts, so the marks of one tie, and of its neighbours, are the same news."""
        return Kind(self.arcs, max(1 / self.inertia, 1 - self.estimates.burstiness))

    @property
    def support(self) -> float:
        """The nats that a tie typically says for its partner's community, marks aside."""
        ratio = np.sum(self.rates["ratio"] * self.volumes) / max(self.volumes.sum(), 1e-9)
        return float(np.log(max(ratio, 1)))

    @property
    def inertia(self) -> float:
        """By how much bursts make evidence look stronger than it is."""
        return float(min(self.calibration.dispersion**0.5, C.shrinkage))

    @property
    def price(self) -> float:
        """What a review's revision pays for each tie of a node that it moves: nothing while the
        labels are new, and little where they say little."""
        return C.inertia * min(self.support, 1) * (self.grown or self.context.levels.finer)

    @property
    def breaking(self) -> float:
        """The nats by which a contact out of habit raises the hazard."""
        return min(-math.log(self.estimates.unusual), C.margin) * self.grown

    @property
    def faint(self) -> bool:
        """Whether there are a few communities, whose ties say little and whose members stay."""
        moved = self.drift.hazard * (self.ties.clock - self.ties.horizon)
        few = 1 < self.count <= MOST_COMMUNITIES
        return few and self.support * self.inertia < C.margin / 2 and moved < math.exp(-C.margin)

    def changed_lately(self, slots: np.ndarray) -> np.ndarray:
        """Whose community changed so lately that counts of contacts still show its old shape."""
        return self.labels.floors[slots] > max(self.ties.horizon - C.memory, 0)

    def model(self) -> Model:
        after = age_bins(np.maximum(MIDDLE - (self.ties.clock - self.ties.previous), 0))
        chain = Chain(
            *(self.drift.hazard, self.inertia, self.inertia**self.grown, self.ties.memory),
            *(self.breaking, *self.estimates.durations, self.ties.lasting * STANDING),
        )
        return Model(self.rates, self.calibration.lifts, chain, after, self.drift.trust)

    def pull(self) -> np.ndarray:
        return pull_of(self.calibration.lifts, self.support)

    def tick(self, elapsed: float) -> np.ndarray:
        """Forget and learn what these rounds call for. Returns the active slots, and costs them."""
        ties, calibration = self.ties, self.calibration
        ties.sweep(elapsed, min(max(C.store / self.population, C.memory / 3), C.memory))
        slots = self.refit()
        self.grown = bool(self.past > ties.entries * (2 - self.grown) / 3)
        if ties.entries * C.mingle > calibration.entries:  # Profiles must keep up with growth.
            calibration.learn_scale(ties, self.labels.profiles, slots, self.arcs, 1.0)
        self.past += (ties.entries - self.past) * -math.expm1(-elapsed / C.recent)
        self.drift.count_moves(self.labels, slots, ties.clock, elapsed, self.count)
        blindness = max(1 - self.support / max(calibration.noise, 1e-9), 0)
        habits = self.estimates.burstiness
        self.drift.learn_hazard(calibration.dispersion, self.inertia, blindness, habits)
        return slots

    def refit(self) -> np.ndarray:
        """Bring the rates up to date with the labels. Returns the active slots, and costs them."""
        slots, communities = self.ties.present(), self.labels.communities
        membership, count = self.context.membership, len(communities)
        sums, given = np.zeros((4, count + 1)), (membership.labels, self.labels.profiles)
        if len(slots):
            self.population = _census(slots, self.ties.rows, *given, sums)
        # Hubs are a few. Where most of a close community seems so, it has met another.
        crowded = np.append(False, (2 * sums[3, 1:] > sums[0, 1:]) & (communities["inside"] > 0.5))
        if crowded.any():
            self.labels.recall(slots[crowded[membership.labels[slots] + 1]])
            return self.refit()
        self.sizes, self.volumes, incoming = sums[:3, 1:]
        incoming = incoming if self.arcs else self.volumes / 2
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

    def propagate(self, slots: np.ndarray) -> None:
        """Improve the beliefs of all the active nodes by messages along their ties."""
        numbers, found, model = np.flatnonzero(self.sizes), self.labels.beliefs[slots], self.model()
        with self.placing(slots):
            frozen = self.reviewed_ties(slots)
        held, sure = found["label"][:, None] == numbers, found["sure"][:, None].clip(0.01, 0.99)
        chances = np.where(held, sure, (1 - sure) / (len(numbers) - 1)).astype(float)
        chances = propagate(frozen, chances, model._replace(rates=model.rates[numbers]))
        order = np.argsort(-chances * np.where(held, model.chain.loyalty, 1), kind="stable")[:, :2]
        found["label"], found["rival"] = numbers[order].T
        found["sure"], found["doubt"] = np.take_along_axis(chances, order, 1).T
        found["settled"] = NEVER
        # Those who are sure, or in no community, are left to the filter.
        rows = (found["margin"] < C.sure) & (found["hub"] < 0.5) & (np.diff(frozen.starts) > 0)
        self.labels.believe(slots[rows], found[rows], self.ties.clock)

    def seat(self, slots: np.ndarray) -> None:
        """Put nodes that are new to a community in the circle there that most ties lead to."""
        given = self.context.membership.labels, self.context.levels.circles, self.pull()
        self.labels.seat(slots, *seats(self.own_ties(slots), slots, *given))

    def own_ties(self, slots: np.ndarray) -> Frozen:
        """The ties that speak of where these nodes are."""
        return self._freeze(slots, self.labels.floors[slots], -1)

    def current_ties(self, slots: np.ndarray) -> Frozen:
        """These nodes' ties, but for those from before either end left by a move of its own.
        Those from before a birth or a split still say where the new community belongs."""
        frozen, labels = self._freeze(slots, np.zeros(len(slots)), -1, moves=False), self.labels
        since = labels.profiles["since"] * labels.watches["jumped"]
        since = np.maximum(since[slots][frozen.owners()], since[frozen.entries["other"]])
        return frozen.only(
            (since == 0) | (MIDDLE[frozen.entries["last"]] < self.ties.clock - since)
        )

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
        floors = np.maximum(floors, self.ties.clock - window)
        frozen = self._freeze(slots, floors, first)
        least = max(2.0 * np.count_nonzero(np.diff(frozen.starts)), C.period * self.inertia)
        pool_periods(frozen.entries, least, np.zeros(PERIODS, int))
        return frozen

    def _freeze(
        self,
        slots: np.ndarray,
        floors: np.ndarray,
        first: int,
        moves: bool = True,
    ) -> Frozen:
        ties, usual = self.ties, self.calibration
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
            rest=C.rest * usual.dispersion,
            centre=usual.centre,
            spread=usual.spread,
        )
        state = *ties.arena, self.labels.profiles, scale, usual.repeats
        freeze(
            slots,
            np.maximum(floors, ties.horizon),
            *state,
            first,
            np.zeros(1, BATCH),
            starts,
            entries,
        )
        return Frozen(starts, entries[: starts[-1]])


@kernel
def _census(
    slots: np.ndarray, rows: np.ndarray, labels: np.ndarray, profiles: np.ndarray, sums: np.ndarray
) -> float:
    """For no community and then each, add up its members, the ties in all and in of those who are
    no hubs, and its hubs. Returns the perplexity of the nodes' shares of the ties."""
    total = entropy = 0.0
    for slot in slots:
        row, number, counts = rows[slot], labels[slot] + 1, profiles[slot].label >= 0
        total, entropy = total + row.length, entropy + row.length * log(np.float32(row.length))
        sums[0, number] += 1
        sums[1, number] += row.length * counts
        sums[2, number] += row.incoming * counts
        sums[3, number] += not counts
    return total / math.exp(entropy / total)
