"""Reviews: which filter predicts better, and what has changed that history would be slow to see."""

import math
from typing import Any

import numpy as np

from shoal.algorithms.auto import changes
from shoal.algorithms.auto.blocks import Blocks
from shoal.algorithms.auto.evidence import Evidence, outdate
from shoal.algorithms.auto.search import dense
from shoal.state.stored import Stored
from shoal.stream.methods.auto.core import Core

# An epoch lasts this many onsets per node, enough to show a clear split by itself. In a bursty
# stream it is up to PATIENCE times as long, so that a lunch break is no change of community.
EPOCH, PATIENCE = 12.0, 4.0
# It also lasts at least this many onsets, and one for this many records, which it has to scan.
LEAST_EPOCH, RECORDS_PER_ONSET = 50, 64
# An epoch in which less than this share of the usual nodes took part is not judged.
QUORUM = 0.75
# `nimble` is reported when it predicts better by these nats; if bursty, by this share as well.
LEAD, BURSTY_LEAD = 3.0, 0.05
# Everything is refitted when labels predict less than this share of the usual, if that is as much
# as these nats.
SURPRISE, LEAST_EXPECTED = 0.1, 50.0
# Nats that a split or a birth must save: chance gives that once in e^margin tries. A small slow
# graph has fewer to give, and is seldom tried.
MARGIN = 6.0
# Each review probes communities in turn for a split, up to this many pairs or this share of all.
PROBED_PAIRS, PROBED_SHARE = 20_000, 1 / 32
# The review of this epoch probes them all: the first search, on thin evidence, may have left two
# as one, and their turn could be long in coming.
THOROUGH_EPOCH = 1
# Outdated history keeps about this share of an epoch's weight, for nodes that were silent in it.
TRACE = 0.1
# Without refits, repeats are forecast once in this many epochs, on about this many records.
FORECAST_SPACING, SAMPLE = 2, 20_000


class Reviews(Stored):
    """Judges each epoch's onsets, or in a slow graph the present edges, apart from the history."""

    FIELDS = "lead usual_gain usual_nodes turn"

    def __init__(self, parts: Any, core: Core) -> None:
        self._nodes, self._pairs, self._membership, self._k = parts
        self._core = core
        self.lead = 0.0
        """The nats by which `nimble` has lately predicted better than `steady`."""
        self.usual_gain = self.usual_nodes = 0.0
        self.turn = 0

    def due(self) -> bool:
        core = self._core
        length = EPOCH / 2 * core.population * (1 + (PATIENCE - 1) * core.estimates.burstiness)
        return core.epoch_weight >= max(length, LEAST_EPOCH, self._pairs.size / RECORDS_PER_ONSET)

    def close_epoch(self, t: int, seed: int) -> bool:
        """Review the epoch. Returns whether the labels have lost all meaning, and history too."""
        core, pairs = self._core, self._pairs
        evidence = core.evidence(pairs.used(), pairs.unit, recent=True)
        surprised, count = False, len(self._membership.sizes)
        if evidence.n > QUORUM * self.usual_nodes:
            core.learn()
            fits = [Blocks(evidence, each.earlier(evidence.slots, count)) for each in core.filters]
            if surprised := self._arbitrate([fit.gain for fit in fits], evidence.total):
                self._outdate(np.ones(self._nodes.extent, bool), evidence, recent=True)
                core.memory = evidence.total
            else:
                self._review(evidence, seed, fits[0 if core.nimble_leads else 1])
        self.usual_nodes += (evidence.n - self.usual_nodes) / min(core.epochs + 1, 8)
        core.next_epoch(t)
        return surprised

    def glance(self, seed: int) -> None:
        """Review a slow graph's present edges. What is new there is all that there is to go by."""
        core, pairs = self._core, self._pairs
        core.lead_with(nimble=self.lead > -LEAD)
        live = pairs.records.take(pairs.live)
        live["onsets"], live["persistences"] = 1, 0
        if (evidence := core.evidence(live, 1.0)).n:  # Their communities may all count as absent.
            self._review(evidence, seed, None)

    def _arbitrate(self, gains: list[float], weight: float) -> bool:
        """Compare the gains of the labels held before the epoch; say whether both failed."""
        core = self._core
        if not core.settled:
            self.lead = self.lead / 2 + gains[0] - gains[1]
            core.lead_with(self.lead > LEAD + BURSTY_LEAD * core.estimates.burstiness * gains[1])
        expected = self.usual_gain * weight
        surprised = (
            core.alive > 1 and expected > LEAST_EXPECTED and max(gains) < SURPRISE * expected
        )
        self.usual_gain = 0.0 if surprised else (self.usual_gain + max(gains) / weight) / 2
        return surprised

    def _review(self, evidence: Evidence, seed: int, earlier: Blocks | None) -> None:
        """Act on what an epoch shows or, without `earlier` labels, a slow graph's present."""
        recent = earlier is not None
        core, membership, pairs = self._core, self._membership, self._pairs
        count, labels = len(membership.sizes), membership.labels[evidence.slots]
        labels = np.where(labels < 0, core.leader.names[evidence.slots, 0] - 1, labels)
        labels[labels < 0] = membership.sizes.argmax()
        blocks = Blocks(evidence, labels, count)
        if core.settled and recent and core.epochs % FORECAST_SPACING == 0:
            stride = pairs.size // SAMPLE + 1
            sample = core.evidence(pairs.records.take(np.arange(0, pairs.size, stride)), pairs.unit)
            core.estimates.forecast(stride * blocks.expected_share(sample), pairs.count)
        if self._k is not None:
            return
        margin = MARGIN if recent else min(MARGIN, math.log(len(evidence.keys)))
        newcomers, support = core.newcomers()[evidence.slots], core.estimates.span_support
        tried = self._next_probes(blocks) | (recent and core.epochs == THOROUGH_EPOCH)
        found = changes.reviewed(blocks, earlier or blocks, newcomers, support, tried, margin, seed)
        if found is None:
            return
        moved = found != labels
        involved = np.zeros(max(count, found.max() + 1) + 1, bool)
        involved[labels[moved]] = involved[found[moved]] = True
        changed = involved[membership.labels[: self._nodes.extent]]
        changed[evidence.slots[moved]] = True
        self._outdate(changed, evidence, recent)
        core.adopt(Blocks(evidence, dense(found)))

    def _next_probes(self, blocks: Blocks) -> np.ndarray:
        inside = blocks.parts.inside
        order = np.roll(np.arange(len(inside)), -self.turn)
        spent = np.cumsum(inside[order]) - inside[order]
        chosen = order[spent <= max(PROBED_PAIRS, PROBED_SHARE * blocks.evidence.total)]
        self.turn = (self.turn + len(chosen)) % len(inside)
        return np.bincount(chosen, minlength=len(inside)) > 0

    def _outdate(self, changed: np.ndarray, evidence: Evidence, recent: bool) -> None:
        """Let go of the history that would undo a change at the next refit."""
        pairs = self._pairs
        share = TRACE * min(evidence.total / max(self._core.memory, 1), 1)
        outdate(pairs.used(), pairs.unit, pairs.clock, recent, changed, share)
