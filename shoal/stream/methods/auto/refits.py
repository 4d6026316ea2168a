"""Refits: the communities that the whole history supports."""

import numpy as np

from shoal.algorithms.auto.beliefs import Beliefs
from shoal.algorithms.auto.blocks import Blocks
from shoal.algorithms.auto.evidence import Evidence
from shoal.algorithms.auto.propagation import propagate
from shoal.algorithms.auto.search import dense, faint_structure, search
from shoal.algorithms.lineage import trace
from shoal.state.stored import Stored
from shoal.stream.methods.auto.core import Core
from shoal.stream.methods.base import Context

# A refit is due when the evidence has grown by this share, so its cost is a constant per edge.
GROWTH = 0.1
SWEEPS = 6
# Searches that find nothing new are spaced out, to at most one in this many refits, once there are
# this many onsets per node. The other refits only polish.
MOST_SPACING, PATIENT_FROM = 5, 16.0
# Structure that saves fewer nats per node than this may be real, yet lose to a coarser one: a
# description pays in full for labels that are still in doubt. It is reported all the same if it
# predicts the pairs that meet next, by this many nats and one per community.
FAINT, PROOF = 0.25, 10.0


class Refits(Stored):
    """When the history is refitted, and what becomes of the result."""

    def __init__(self, context: Context, core: Core) -> None:
        self._nodes, self._pairs, self._membership, self._k = context[:4]
        self._core = core
        self.weight = 0.0
        """Of the onsets since the last refit."""
        self.fruitless = self.skipped = 0
        self.hunch = np.zeros(0, np.int32)
        """By slot, names of faint communities that await proof from the records after `mark`."""
        self.mark = 0

    def due(self) -> bool:
        return self.weight > GROWTH * self._core.memory

    def forget_hunch(self) -> None:
        self.hunch = self.hunch[:0]

    def run(self, seed: int, afresh: bool = False) -> None:
        """Polish the labels on the history and perhaps search it; `afresh` insists on both."""
        core, membership = self._core, self._membership
        self.weight = 0.0
        evidence = core.evidence(self._pairs.used(), self._pairs.unit)
        if not evidence.n:
            return
        core.learn()
        old = membership.labels[evidence.slots]
        current, beliefs = self._polished(evidence, old)
        best = current
        self.skipped += 1
        young = core.memory < PATIENT_FROM / 2 * evidence.n
        searching = afresh or young or self.skipped >= min(self.fruitless // 2, MOST_SPACING)
        if searching or current.k < min(self._k or 0, evidence.n):
            best, self.skipped = self._search(current, seed), 0
        labels = dense(best.labels)
        lineage = trace(old, labels, np.zeros(len(old), bool), len(membership.sizes), best.k)
        same = not afresh and (lineage.continues >= 0).all() and best.k == dense(old).max() + 1
        self.fruitless = self.fruitless + searching if same else 0
        if not same:
            best, beliefs = self._polished(evidence, labels)
            core.adopt(best, beliefs)
        else:
            if best is not current:
                best, beliefs = self._polished(evidence, lineage.continues[labels].astype(np.int32))
            if beliefs is not None:
                core.steady.seed(evidence.slots, beliefs, core.clock)
            if not core.nimble_leads:
                core.report(evidence.slots)
                core.estimates.restart(best, len(membership.sizes))
                core.learn()
        core.estimates.gauge(best.expected_share(evidence))

    def _polished(self, evidence: Evidence, labels: np.ndarray) -> tuple[Blocks, Beliefs | None]:
        blocks, beliefs = propagate(evidence, labels, SWEEPS)
        if self._k is not None and blocks.k <= dense(labels).max():
            return Blocks(evidence, np.where(labels < 0, blocks.labels, labels)), None
        return blocks, beliefs

    def _search(self, current: Blocks, seed: int) -> Blocks:
        evidence, proven = current.evidence, self._hunch_holds()
        self.forget_hunch()
        best = search(current, self._k, seed)
        if self._k is not None or best.saving > FAINT * evidence.n:
            return best
        faint = faint_structure(evidence, seed)
        if faint is None:
            return best
        faint = current if current.k == faint.k and current.saving >= faint.saving else faint
        self.hunch, self.mark = np.zeros(self._nodes.extent, np.int32), self._pairs.size
        self.hunch[evidence.slots] = faint.labels + 1
        return faint if faint.saving > best.saving or (proven and faint.k > best.k) else best

    def _hunch_holds(self) -> bool:
        if not len(self.hunch):
            return False
        records = self._pairs.used()[self.mark :]
        records = records[np.maximum(records["low"], records["high"]) < len(self.hunch)]
        records = records[(self.hunch[records["low"]] > 0) & (self.hunch[records["high"]] > 0)]
        novel = self._core.evidence(records, self._pairs.unit)
        if not novel.n:
            return False
        blocks = Blocks(novel, self.hunch[novel.slots])
        return blocks.assortative and blocks.gain > PROOF + blocks.k
