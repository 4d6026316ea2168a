"""Refits: the communities that the whole history supports."""

from typing import Any

import numpy as np

from shoal.algorithms.auto.beliefs import Beliefs
from shoal.algorithms.auto.blocks import Blocks
from shoal.algorithms.auto.evidence import Evidence
from shoal.algorithms.auto.propagation import HUGE_PAIRS, propagate
from shoal.algorithms.auto.search import FAINT, dense, search
from shoal.algorithms.lineage import trace
from shoal.state.stored import Stored
from shoal.stream.methods.auto.core import Core

# A refit is due when the evidence has grown by this share, so its cost is a constant per edge.
# While reported labels come from the history and many are in doubt, they are polished sooner.
GROWTH, DOUBTFUL_GROWTH, DOUBTFUL = 0.1, 0.03, 0.98
# A huge history of a calm stream is refitted less often.
HUGE_GROWTH = 0.5
SWEEPS = 6
# Searches that find nothing new are spaced out, to at most one in this many refits, once there are
# this many onsets per node (more, while no clear structure is known). The other refits only polish.
MOST_SPACING, PATIENT_FROM, FAINT_PATIENT_FROM = 16, 16.0, 48.0
# Searches of more pairs than this are costly, and at least this far apart; more, if not faint.
COSTLY_PAIRS, COSTLY_SPACING, CLEAR_SPACING = 100_000, 3, 5
# The nats, beyond one for each, by which the present epoch must favour more communities;
# and the share of their gain per pair in the history that it must show.
CONFIRMATION, BORNE_OUT = 2.0, 0.5
# That takes this many onsets, times the number of nodes.
RIPE = 3.0


class Refits(Stored):
    """When the history is refitted, and what becomes of the result."""

    FIELDS = "weight unsearched searched fruitless doubtful faint"

    def __init__(self, parts: Any, core: Core) -> None:
        self._nodes, self._pairs, self._membership, self._k = parts
        self._core = core
        self.weight = 0.0
        """Of the onsets since the last refit."""
        self.unsearched = self.searched = 0.0
        """The weight of onsets since the last search, and in the history that it saw."""
        self.fruitless = 0
        self.doubtful = self.faint = False

    def due(self) -> bool:
        if self._pairs.count > HUGE_PAIRS and self._core.estimates.burstiness < 1:
            return self.weight > HUGE_GROWTH * self._core.memory and self._ripe()
        if self.doubtful:
            return self.weight > DOUBTFUL_GROWTH * self._core.memory
        return self.weight > GROWTH * self._core.memory and self._ripe()

    def run(self, seed: int, insist: bool = False, afresh: bool = False) -> None:
        """Polish the labels on the history, and search it if that is due or one does `insist`.

        With `afresh`, what is found replaces all that the filters believe.
        """
        core, membership = self._core, self._membership
        self.unsearched, self.weight = self.unsearched + self.weight, 0.0
        evidence = core.evidence(self._pairs.used(), self._pairs.unit)
        if not evidence.n:
            return
        core.learn()
        old = membership.labels[evidence.slots]
        current, beliefs = self._polished(evidence, old)
        best = current
        searching = insist or (self._search_due(current) and self._ripe())
        if searching or current.k < min(self._k or 0, evidence.n):
            best, self.unsearched = search(current, self._k, seed), 0.0
            self.searched = core.memory
            self.faint = best.saving < FAINT * evidence.n
            if not afresh and self._outdated(best, current):
                best = current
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
        confidence = membership.confidence[evidence.slots].mean()
        self.doubtful = bool(confidence < DOUBTFUL) and not (
            core.nimble_leads or core.estimates.burstiness == 1
        )
        familiar = Blocks(evidence.untempered(), best.labels).expected_share()
        core.estimates.forecast(familiar, self._pairs.count)

    def _polished(self, evidence: Evidence, labels: np.ndarray) -> tuple[Blocks, Beliefs | None]:
        blocks, beliefs = propagate(evidence, labels, SWEEPS, self.faint)
        if self._k is not None and blocks.k <= dense(labels).max():
            return Blocks(evidence, np.where(labels < 0, blocks.labels, labels)), None
        return blocks, beliefs

    def _search_due(self, current: Blocks) -> bool:
        memory, evidence = self._core.memory, current.evidence
        young = memory < (FAINT_PATIENT_FROM if self.faint else PATIENT_FROM) / 2 * evidence.n
        spacing = 1 if young else min(1 + self.fruitless // 2, MOST_SPACING)
        if len(evidence.keys) > COSTLY_PAIRS:
            spacing = max(spacing, COSTLY_SPACING if self.faint else CLEAR_SPACING)
        return self.unsearched > spacing * GROWTH * self.searched

    def _must_confirm(self) -> bool:
        """Whether new communities wait for recent edges. In a bursty stream those mislead."""
        core = self._core
        return self._k is None and core.epochs > 0 and core.estimates.burstiness < 1

    def _ripe(self) -> bool:
        """Whether enough of the epoch has gone by to confirm what a search may find."""
        return not self._must_confirm() or self._core.epoch_weight >= RIPE * self._core.population

    def _outdated(self, best: Blocks, current: Blocks) -> bool:
        """Whether this epoch fails to bear out new communities that a long history proposes.

        Those who have moved, or came at the same time, share a past but are no community.
        """
        core = self._core
        if best.k <= current.k or not self._must_confirm():
            return False
        recent = core.evidence(self._pairs.used(), self._pairs.unit, recent=True)
        places = best.evidence.find(recent.slots)[0]
        if not recent.n:
            return True
        finer, coarser = (Blocks(recent, each.labels[places]).gain for each in (best, current))
        claimed = (best.gain - current.gain) * best.dispersion / best.evidence.total
        due = BORNE_OUT * claimed * recent.total / recent.dispersion
        return finer - coarser < max(due, best.k - current.k + CONFIRMATION)
