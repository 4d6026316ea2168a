"""The two filters, which of them is reported, and how both take on a new partition."""

from typing import Any

import numpy as np

from shoal.algorithms.auto import filtering
from shoal.algorithms.auto.beliefs import Beliefs
from shoal.algorithms.auto.blocks import Blocks
from shoal.algorithms.auto.evidence import Evidence, collect
from shoal.algorithms.auto.incidence import by_node
from shoal.algorithms.lineage import trace
from shoal.algorithms.threads import spread
from shoal.state.estimates import Estimates
from shoal.state.filter import Filter
from shoal.state.nodes import NO_SLOTS, VACANT
from shoal.state.stored import Stored, grown

# A node is present if seen within this many epochs, and a newcomer for its first few. Only present
# nodes shape communities: in a history with churn, mere contemporaries would look like one.
PRESENT_EPOCHS, NEW_EPOCHS = 4, 3
# A community is awake if this share of its present members was seen in the last two epochs, and
# they are this share of all its members, or at least these few.
AWAKE, FEW = 0.25, 5
# A pinned belief is never surer than this.
MOST_PINNED = 0.999


class Core(Stored):
    """`steady` assumes that nobody moves, and restarts from each refit. `nimble` allows drift."""

    FIELDS = """
        steady nimble estimates nimble_leads settled clock memory epoch_weight epochs epoch_starts
        ages population alive stale
    """

    def __init__(self, parts: Any) -> None:
        self._nodes, self._pairs, self._membership, self._k = parts
        self.steady, self.nimble, self.estimates = Filter(), Filter(), Estimates()
        self.nimble_leads = False
        self.settled = False
        """Whether `nimble` works alone, without `steady` or refits."""
        self.clock = 0
        """Counts the snapshots in which something changed: silence is no evidence of drift."""
        self.memory = 0.0
        """The faded weight of all onsets."""
        self.epoch_weight = 0.0
        self.epochs = 0
        self.epoch_starts = [-VACANT] * PRESENT_EPOCHS
        self.ages = np.zeros(0, np.uint8)
        self.population = 0
        """About how many nodes are present."""
        self.alive = 0
        """The number of communities when the model was last derived."""
        self.stale = False
        self._zeros, self._messages = np.zeros(0, np.int32), np.zeros((0, 4), np.float32)

    @property
    def leader(self) -> Filter:
        return self.nimble if self.nimble_leads else self.steady

    @property
    def filters(self) -> tuple[Filter, ...]:
        return (self.nimble,) if self.settled else (self.nimble, self.steady)

    def reserve(self, capacity: int) -> None:
        for each in self.filters:
            each.reserve(capacity)
        self.ages = grown(self.ages, capacity)

    def drop(self, slots: np.ndarray) -> None:
        for each in self.filters:
            each.drop(slots)
        self.ages[slots] = 0
        self.stale = True

    def advance(self, keys: np.ndarray, tags: np.ndarray, arrived: np.ndarray) -> np.ndarray:
        """Run the filters over a snapshot's tagged transitions; return the slots to `report`."""
        self.clock = (self.clock + 1) % 2**31
        membership, estimates = self._membership, self.estimates
        if self.alive > 1:
            if len(self._zeros) != (capacity := self._nodes.capacity):
                self._zeros = np.zeros(capacity, np.int32)
                self._messages = np.zeros((capacity, 4), np.float32)
            incidence, messages = by_node(keys, tags, self._zeros), self._messages
            self.nimble.step(incidence, estimates, self.clock, messages, estimates.drift, 1.0)
            if not self.settled:
                self.steady.step(incidence, estimates, self.clock, messages, 0.0, estimates.trust)
            return incidence.nodes
        if self.alive and len(arrived):
            membership.assign(arrived, np.full(len(arrived), membership.sizes.argmax(), np.int32))
            membership.confidence[arrived] = 1
        return NO_SLOTS

    def report(self, slots: np.ndarray) -> None:
        """Give these nodes the leader's labels. With a given k, no community is left empty."""
        membership, leader = self._membership, self.leader
        moves = np.empty((2, len(slots)), np.int32)
        count = filtering.report(
            leader.names, leader.odds, slots, membership.labels, membership.confidence, moves
        )
        if not count:
            return
        moved, labels = moves[0, :count], moves[1, :count]
        if self._k is not None:
            old = membership.labels[moved] + 1
            allowed = (old == 0) | (np.bincount(old)[old] < membership.sizes[old - 1])
            moved, labels = moved[allowed], labels[allowed]
        membership.assign(moved, labels)
        self.stale |= bool(np.count_nonzero(membership.sizes) != self.alive)

    def learn(self) -> None:
        """Bring the estimates up to date with the filters' tallies."""
        sizes = self._membership.sizes
        drifting, held = (each.take_tallies(len(sizes) + 1) for each in (self.nimble, self.steady))
        leading = drifting if self.nimble_leads else held
        self.estimates.learn(leading, drifting, max(self.population, 1))
        self.estimates.derive(sizes)
        self.alive, self.stale = int(np.count_nonzero(sizes)), False

    def lead_with(self, nimble: bool) -> None:
        """Choose the filter that is reported. While `steady` rests, there is no choice."""
        if nimble != self.nimble_leads and not self.settled:
            self.nimble_leads = nimble
            if self.alive > 1:
                self.report(self._nodes.occupied())

    def settle(self, settled: bool) -> None:
        """Put `steady` to rest, or wake it with what `nimble` believes."""
        if settled and not self.settled:
            self.lead_with(nimble=True)
            self.steady.clear()
        elif self.settled and not settled:
            self.steady.restore(self.nimble.state())
        self.settled = settled

    def present(self) -> np.ndarray:
        """A mask over the slots in use. A community that has gone quiet is absent as a whole."""
        last_seen, sizes = self._nodes.last_seen[: self._nodes.extent], self._membership.sizes
        if self._k is not None:
            return last_seen != VACANT
        seen, lately = ((last_seen >= t) & (last_seen != VACANT) for t in self.epoch_starts[::2])
        names = self._membership.labels[: len(last_seen)] + 1
        members, active = (np.bincount(names[m], minlength=len(sizes) + 1) for m in (seen, lately))
        awake = (active >= AWAKE * members) & (
            members >= np.minimum(AWAKE * np.append(0, sizes), FEW)
        )
        return seen & awake[names]

    def newcomers(self) -> np.ndarray:
        """A mask over the slots in use. Those who came in the first epoch never count."""
        return self.ages[: self._nodes.extent] < min(self.epochs, NEW_EPOCHS)

    def next_epoch(self, t: int) -> None:
        recent = self._pairs.used()["recent"]
        spread(lambda start, stop: recent[start:stop].fill(0), len(recent), len(recent) // 8)
        for each in self.filters:
            each.freeze()
        self.epochs, self.epoch_weight = self.epochs + 1, 0.0
        self.epoch_starts = [*self.epoch_starts[1:], t]
        self.ages += (self.ages < NEW_EPOCHS) & (self._nodes.last_seen != VACANT)
        self.population = int(np.count_nonzero(self.present()))

    def evidence(self, records: np.ndarray, unit: float, recent: bool = False) -> Evidence:
        """These records' recent onsets, or their history among the present nodes; see `collect`."""
        present = np.ones(self._nodes.extent, bool) if recent else self.present()
        clock, slow = self._pairs.clock, self.estimates.slow
        keys, weights, spans = collect(records, unit, clock, recent, slow, present)
        return Evidence(keys, weights, spans, len(present))

    def adopt(self, blocks: Blocks, beliefs: Beliefs | None = None) -> None:
        """Report a fit's communities. Nodes that are not in it follow their old community."""
        membership, slots = self._membership, blocks.evidence.slots
        old = membership.labels[: self._nodes.extent]
        proposal = self._heirs(old[slots], blocks)[old]
        confidence = membership.confidence[: len(old)]
        confidence[slots[proposal[slots] != blocks.labels]] = filtering.SURE
        proposal[slots] = blocks.labels
        if beliefs is not None:
            confidence[slots] = beliefs.odds[:, 0]
        confidence[proposal < 0] = 0
        membership.adopt(proposal, self.newcomers(), len(blocks.parts.sizes))
        self.restart(blocks, beliefs)

    def restart(self, blocks: Blocks, beliefs: Beliefs | None = None) -> None:
        """Start both filters from the reported labels, and the densities from a fit of them."""
        membership, extent = self._membership, self._nodes.extent
        confidence = np.minimum(np.nan_to_num(membership.confidence[:extent]), MOST_PINNED)
        for each in self.filters:
            each.pin(membership.labels[:extent], confidence, self.clock)
            each.take_tallies(len(membership.sizes) + 1)
            if beliefs is not None:
                each.seed(blocks.evidence.slots, beliefs, self.clock)
            each.freeze()
        self.estimates.restart(blocks, len(membership.sizes))
        self.learn()

    def _heirs(self, old: np.ndarray, blocks: Blocks) -> np.ndarray:
        """The new number for each old one, then -1 for none. An absent community lives on."""
        sizes, count = self._membership.sizes, len(blocks.parts.sizes)
        lineage = trace(old, blocks.labels, np.zeros(len(old), bool), len(sizes), count)
        heirs = np.append(lineage.destination, -1).astype(np.int32)
        kept = np.flatnonzero(lineage.continues >= 0)
        heirs[lineage.continues[kept]] = kept
        absent = np.flatnonzero((np.bincount(old + 1, minlength=len(heirs))[1:] == 0) & (sizes > 0))
        if self._k is not None:
            absent = absent[: max(self._k - blocks.k, 0)]
        heirs[absent] = count + np.arange(len(absent))
        return heirs
