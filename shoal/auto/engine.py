"""The default method's state, and the reading of it that the filter and upkeep share."""

import math
from functools import cached_property

import numpy as np

from shoal.algorithms.approximate import log
from shoal.algorithms.jit import kernel
from shoal.algorithms.threads import spread
from shoal.auto.calibration import Calibration
from shoal.auto.constants import C
from shoal.auto.description import Kind
from shoal.auto.drift import GATHERING, Drift
from shoal.auto.estimates import Estimates
from shoal.auto.frozen import MIDDLE, PERIODS, Scale, age_bins
from shoal.auto.labels import Labels
from shoal.auto.model import RATES, Chain, Model, pull_of, rates_of
from shoal.auto.posterior import infer
from shoal.auto.propagation import MOST_COMMUNITIES, propagated
from shoal.auto.reader import Reader
from shoal.auto.seating import seats
from shoal.auto.shards import Shard, Shards
from shoal.auto.spread import Spread
from shoal.auto.ties import Ties
from shoal.state.method import Context
from shoal.state.stored import Stored

# Nodes are frozen and inferred in lots of about this many entries, which stay in the cache.
LOT = 1 << 15
# To search a node takes as long as to search this many of its entries.
NODE_COST = 10
# The share of a lasting edge's evidence that is dated now. Else one new edge could move a node.
STANDING = 0.1


class Engine(Stored):
    """Ties, labels, and the model that was last fitted to them."""

    FIELDS = "ties labels calibration drift estimates rates population past grown sizes volumes"

    def __init__(self, context: Context) -> None:
        self.context, self.arcs = context, context.arcs
        self.labels = Labels(context)
        self.shards = Spread(self.labels, context.crew) if context.crew else Shards(self.labels)
        self.ties = Ties(self.shards, context.lasting)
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
        self._incoming = np.zeros(0)

    @property
    def count(self) -> int:
        """The communities that have active members."""
        return int(np.count_nonzero(self.sizes))

    @property
    def reviews(self) -> float:
        """How many reviews it takes to read all ties."""
        return 2 * (self.ties.entries + NODE_COST * float(self.sizes.sum())) / C.job

    @property
    def large(self) -> bool:
        """Whether that is more than run side by side."""
        return self.reviews > 2

    @property
    def kind(self) -> Kind:
        """Marks count for less where habits come in bursts. A few who are together all have many
        heavy contacts, so the marks of one tie, and of its neighbours, are the same news."""
        return Kind(self.arcs, max(1 / self.inertia, 1 - self.estimates.burstiness))

    @cached_property
    def support(self) -> float:
        """The nats that a tie typically says for its partner's community, marks aside, as of the
        last `fit_rates`."""
        ratio = np.sum(self.rates["ratio"] * self.volumes) / max(self.volumes.sum(), 1e-9)
        return float(np.log(max(ratio, 1)))

    @property
    def blindness(self) -> float:
        """The share of what a tie says that lies in its marks."""
        return max(1 - self.support / max(self.calibration.noise, 1e-9), 0)

    @property
    def blind(self) -> bool:
        """Whether communities show mostly in marks. Louvain then misses their like."""
        return self.count > 1 and self.blindness > 1 / 2

    @property
    def inertia(self) -> float:
        """By how much bursts make evidence look stronger than it is."""
        return float(min(self.calibration.dispersion**0.5, C.shrinkage))

    @property
    def bursts(self) -> float:
        """From 0 to 1, how far contacts come in bursts, as gatherings do."""
        return min(self.calibration.dispersion - 1, 1)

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
    def standing(self) -> float:
        return STANDING * self.ties.lasting

    @property
    def faint(self) -> bool:
        """Whether there are a few communities, whose ties say little and whose members stay."""
        moved = self.drift.hazard * (self.ties.clock - self.ties.horizon)
        few = 1 < self.count <= MOST_COMMUNITIES
        return few and self.support * self.inertia < C.margin / 2 and moved < math.exp(-C.margin)

    def costs(self, share: float = 1.0) -> np.ndarray:
        """What it takes to search this share of each community's ties, in entries."""
        return share * self.volumes + NODE_COST * self.sizes

    def changed_lately(self, slots: np.ndarray) -> np.ndarray:
        """Whose community changed so lately that counts of contacts still show its old shape."""
        return self.labels.floors[slots] > max(self.ties.horizon - C.memory, 0)

    def model(self) -> Model:
        after = age_bins(np.maximum(MIDDLE - (self.ties.clock - self.ties.previous), 0))
        chain = Chain(
            *(self.drift.hazard, self.inertia, self.inertia**self.grown, C.shelter),
            *(self.ties.memory, self.breaking, *self.estimates.durations, self.standing),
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
            calibration.learn_scale(ties, self.labels, slots, self.arcs, 1.0)
        if self.drift.outlasted(ties.clock, self.bursts):
            self.labels.date(slots, ties.clock - GATHERING * C.recent)
            self.revisit(slots)
            self.refit()
        self.past += (ties.entries - self.past) * -math.expm1(-elapsed / C.recent)
        self.drift.count_moves(self.labels, slots, ties.clock, elapsed, self.count)
        habits = self.estimates.burstiness
        self.drift.learn_hazard(calibration.dispersion, self.inertia, self.blindness, habits)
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
        self._incoming = incoming if self.arcs else self.volumes / 2
        self.fit_rates()
        return slots

    def fit_rates(self) -> None:
        """Fit the rates to the communities' records, and to the count of the last `refit`."""
        vars(self).pop("support", None)
        communities, incoming = self.labels.communities, self._incoming
        if count := len(communities):
            self.rates = rates_of(
                np.maximum(self.sizes, self.context.membership.sizes > 0),
                np.column_stack([self.volumes - incoming, incoming]),
                *(communities["inside"], np.zeros(count, int), 1 / self.calibration.lifts.max()),
                *(self.context.levels.parents(), communities["kin"]),
            )

    def revisit(self, slots: np.ndarray) -> None:
        """Work out these nodes' posteriors, all from the beliefs as they are, and adopt them."""
        labels, now, sizes = self.labels, self.ties.clock, self.context.membership.sizes
        if not len(slots):
            return
        if np.count_nonzero(sizes) == 1:
            labels.place(slots, int(sizes.argmax()), 1.0, now)
            return
        labels.beliefs["settled"][slots] = now - labels.watches["labelled"][slots]
        own, given = (
            (labels.floors[slots], labels.beliefs.take(slots)),
            (self.reader(), self.model()),
        )
        labels.believe(slots, self.shards.ask(_posteriors, slots, *own, given=given).joined(), now)

    def propagate(self, slots: np.ndarray) -> None:
        """Improve the beliefs of all the active nodes by messages along their ties."""
        given = self.labels.beliefs[slots], np.flatnonzero(self.sizes), self.model()
        with self.shards.placing(slots):
            found = self.shards.job(propagated, self.reader(), slots, *given)
        self.labels.believe(*found, self.ties.clock)

    def seat(self) -> None:
        """Work out the circles of those who are unseated. Hubs have none to choose from."""
        labels, levels = self.labels, self.context.levels
        if not len(slots := levels.unseated()):
            return
        numbers, levels.sureness[slots] = labels.profiles["label"][slots], 1
        homes = labels.communities.take(numbers.clip(0))
        if len(rows := np.flatnonzero((numbers >= 0) & (homes["circle"] < 1))):
            slots, given = slots[rows], (self.reader(), self.model())
            own = labels.floors[slots], homes.take(rows)
            found = self.shards.ask(seats, slots, *own, given=given).joined()
            labels.seat(slots, found["fellow"], found["sure"])

    def reader(self) -> Reader:
        ties, marks = self.ties, self.calibration
        scale = Scale(
            now=ties.clock,
            horizon=ties.horizon,
            period=np.inf if ties.lasting else C.memory / PERIODS,
            arcs=self.arcs,
            moves=True,
            fresh=self.estimates.fresh,
            step=ties.clock - ties.previous,
            rest=C.rest * marks.dispersion,
            centre=marks.centre,
            spread=marks.spread,
        )
        return Reader(scale, marks.usual, C.period * self.inertia)


def _posteriors(
    shard: Shard,
    slots: np.ndarray,
    floors: np.ndarray,
    own: np.ndarray,
    reader: Reader,
    model: Model,
) -> np.ndarray:
    """The nodes' new beliefs, in place of their `own`."""
    total = int(shard.arena.rows["length"][slots].sum())
    lot = max(LOT * len(slots) // (total + 1), 1)

    def part(start: int, stop: int) -> None:
        for first in range(start, stop, lot):
            rows = slice(first, min(first + lot, stop))
            frozen = reader.local_ties(shard, slots[rows], floors[rows])
            infer(frozen, own[rows], shard.known.beliefs, model, own[rows])

    spread(part, len(slots), 4 * total)
    return own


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
