"""What the default method does with each snapshot, and when it refits or reviews."""

import math
from typing import Any

import numpy as np

from shoal.algorithms.auto import filtering
from shoal.algorithms.auto.beliefs import LOG_RATIO
from shoal.algorithms.auto.blocks import Blocks
from shoal.algorithms.auto.evidence import collect
from shoal.algorithms.auto.search import dense
from shoal.algorithms.records import row_of
from shoal.algorithms.scratch import scratch
from shoal.state.nodes import NO_SLOTS
from shoal.state.pairs import Transitions
from shoal.stream.methods.auto.core import Core
from shoal.stream.methods.auto.refits import Refits
from shoal.stream.methods.auto.reviews import EPOCH, Reviews
from shoal.stream.methods.base import Context
from shoal.stream.methods.counting import Counting, Step

# History fades over this many onsets per node; while nodes drift, at this multiple of their rate,
# but never to less than two epochs.
MEMORY, DRIFT_FADING = 400.0, 5.0
# In a bursty stream, a pair's next onset counts in full once this many per node have gone by.
APART = 3.0
# Beyond this many pairs, refits would be most of the work. A calm stream does without them once
# its mean confidence is over SURE (SETTLED, if nodes drift), until it is under UNSETTLED.
SMALL, SURE, SETTLED, UNSETTLED = 20_000, 0.98, 0.9, 0.8
# It is still searched once in this many epochs, for structure too faint to show in one, unless it
# has so many pairs that this would hold it up.
CHECK_UP, LARGE = 32, 400_000
# The pairs per node worth keeping for refits, and without them.
PAIRS_PER_NODE, SETTLED_PAIRS_PER_NODE = 64, 24
# However dense the snapshots, a table is allowed this many.
LEAST_SNAPSHOTS = 4
# A graph is slow when at most this share of its edges changes in a snapshot, and it has this many
# per node. It is then reviewed after a change, at most once in this many snapshots.
SLOW_TURNOVER, SLOW_EDGES, SLOW_SPACING = 0.1, 0.75, 3
# The mean degree behind a degree factor comes from this many records.
MEAN_SAMPLE = 10_000


class Auto(Counting):
    """Learns the communities, their number, their drift and every parameter, with no settings."""

    FIELDS = "core refits reviews holding unreviewed since_glance live"

    def __init__(self, context: Context) -> None:
        super().__init__(context._replace(directed=False, bipartite=False, lasting=False))
        self._warned, self._lasting = True, context.lasting
        self.live: list[int] = []
        parts: Any = context.nodes, self._pairs, context.membership, context.k
        self.core = Core(parts)
        self.refits, self.reviews = Refits(parts, self.core), Reviews(parts, self.core)
        self.holding = context.init != "auto"
        """Whether labels from `init` are spared refits, as they are until the first review."""
        self.unreviewed = self.since_glance = 0

    def step(self, step: Step) -> None:
        core, transitions = self.core, step.transitions
        waiting = core.estimates.count(transitions, step.skipped + 1)
        core.population = min(core.population + len(step.arrived), self._nodes.count)
        if not len(transitions.keys):
            return
        if self.holding and not core.clock:
            self._initialise()
        elif core.stale:
            core.learn()
        changes = len(transitions.keys) - transitions.edges + transitions.onsets
        active = self._filter(transitions, step.arrived) if changes else NO_SLOTS
        self.unreviewed += changes
        self.since_glance += 1
        if core.stale or waiting > 2 * core.population + 10 * core.alive:
            core.learn()
            self._settle()
        short = core.alive < min(self._k or 1, self._nodes.count) and transitions.onsets > 0
        if short or (self.refits.due() and not core.settled and not self.holding):
            self.refits.run(self._next_seed())
        if self.reviews.due():
            self.holding = False
            surprised = self.reviews.close_epoch(step.t, self._next_seed())
            check_up = core.settled and core.epochs % CHECK_UP == 0 and self._pairs.count <= LARGE
            if surprised or check_up:
                core.settle(False)
                self.refits.run(self._next_seed(), insist=True, afresh=surprised)
        elif self._slow(transitions.edges, changes):
            self.holding, self.unreviewed, self.since_glance = False, 0, 0
            self.reviews.glance(self._next_seed())
        if len(active):  # Last, so that a merge is not first seen as members swapping labels.
            core.report(active)
        if core.stale:
            core.learn()

    def parameters(self) -> dict[str, Any]:
        return self.core.estimates.parameters()

    def reserve(self, capacity: int) -> None:
        super().reserve(capacity)
        self.core.reserve(capacity)

    def drop(self, slots: np.ndarray) -> None:
        self.core.drop(slots)
        super().drop(slots)

    def take(self, contacts: Any) -> tuple[int, int]:
        if not self._lasting:
            return super().take(contacts)
        live, ignored = set(self.live), 0
        for row, (a, b) in enumerate(
            zip(contacts.source.tolist(), contacts.target.tolist(), strict=True)
        ):
            key, ending = (
                min(a, b) << 32 | max(a, b),
                contacts.removed is not None and contacts.removed[row],
            )
            ignored += (key in live) != bool(ending)
            (live.discard if ending or key < 0 else live.add)(key)
        self.live = sorted(live)
        keys = np.array(self.live, np.int64)
        source, target = (keys >> 32).astype(np.int32), keys.astype(np.int32)
        super().take(contacts._replace(source=source, target=target, skipped=0))
        return len(contacts.source) - ignored, ignored

    def pair_weights(self, slot: int, others: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        estimates, table = self.core.estimates, self._pairs
        everyone = np.ones(self._nodes.extent, bool)
        keys, weights, spans = collect(
            table.records[pairs], table.unit, table.clock, False, estimates.slow, everyone
        )
        ends = (keys >> 32) + keys.astype(np.int32) - slot
        ratios = estimates.model[:, LOG_RATIO].take(self._membership.labels[ends] + 1, mode="clip")
        if self.core.alive > 1:
            weights = estimates.trust * weights * (ratios + estimates.span_support[spans])
        nats = np.zeros(len(others))
        nats[np.isin(others, ends)] = weights
        return nats

    def details(self, slot: int) -> dict[str, Any]:
        table = self._pairs
        sample = table.used()["onsets"][:: table.size // MEAN_SAMPLE + 1]
        mean = 2 * float(sample.mean()) * table.size / self._nodes.count if table.size else 0.0
        onsets = table.records["onsets"][row_of(table.records, table.rows, slot)[1]].sum()
        return {"degree_factor": float(onsets / mean) if mean else 0.0}

    def candidates(self, slot: int) -> list[tuple[int, float]]:
        return self.core.leader.candidates(slot)

    def densities(self) -> np.ndarray:
        sizes, estimates = self._membership.sizes, self.core.estimates
        return estimates.densities(sizes) if len(estimates.counts) == len(sizes) else sizes * 0.0

    def _filter(self, transitions: Transitions, arrived: np.ndarray) -> np.ndarray:
        """Fade the history by this snapshot's weight, and run the filters on it."""
        core, estimates = self.core, self.core.estimates
        tags, burstiness = scratch(len(transitions.keys), np.int32), estimates.burstiness
        weight, repeated = filtering.temper(
            transitions.kinds, transitions.repeats, burstiness, tags
        )
        estimates.note_repeats(
            transitions.onsets, repeated, self._pairs.count - transitions.onsets + repeated
        )
        share = weight / max(core.population, 1)
        rate = 2 * share / MEMORY
        if core.nimble_leads:
            rate = max(rate, min(DRIFT_FADING * estimates.drift, share / EPOCH))
        fade = math.exp(-min(rate, 1))
        self._pairs.fade(fade)
        self._pairs.refractory = estimates.burstiness * APART / estimates.pace
        core.memory = core.memory * fade + weight
        self.refits.weight += weight
        core.epoch_weight += weight
        return core.advance(transitions.keys, tags, arrived)

    def _initialise(self) -> None:
        """Start the filters from a given Partition, or from a static method on the first edges."""
        core, membership = self.core, self._membership
        evidence = core.evidence(self._pairs.used(), self._pairs.unit)
        if self._init != "given":
            core.adopt(Blocks(evidence, dense(self.initial_labels(evidence.graph()))))
        elif len(membership.sizes):
            membership.confidence[membership.labels >= 0] = filtering.SURE
            labels = np.maximum(membership.labels[evidence.slots], 0)
            core.restart(Blocks(evidence, labels, len(membership.sizes)))

    def _slow(self, edges: int, changes: int) -> bool:
        if (
            not self.unreviewed
            or self.since_glance < SLOW_SPACING
            or changes > SLOW_TURNOVER * edges
        ):
            return False
        return edges >= SLOW_EDGES * self.core.population

    def _settle(self) -> None:
        core, estimates = self.core, self.core.estimates
        calm = self._pairs.count > SMALL and core.alive > 1 and estimates.burstiness < 0.5
        least = UNSETTLED if core.settled else SETTLED if core.nimble_leads else SURE
        core.settle(calm and estimates.confidence > least and estimates.exposure > 0)

    def _next_seed(self) -> int:
        self.draws += 1
        return (self._seed * 1_000_003 + self.draws) % 2**31
