"""How often nodes move, and when meeting strangers is no sign of it."""

import numpy as np

from shoal.auto.constants import C
from shoal.auto.frozen import AGES, age_bins
from shoal.auto.labels import Labels
from shoal.state.stored import Stored

# The hazard rests on about this many moves, if there have been so many.
MOVES = 100
# An excess share of ties inside that is this small is chance.
CHANCE = 0.1
# A gathering lasts at most this many times `C.recent`. A school's lunch break takes half of that.
GATHERING = 3


class Drift(Stored):
    FIELDS = "hazard moves mixing trust"

    def __init__(self) -> None:
        self.hazard = C.hazard
        """The rate at which a node draws its community afresh, per round."""
        self.moves = np.zeros(3)
        """Faded counts: moves borne out less those belied, all moves, and rounds at risk."""
        self.mixing = np.zeros((0, 3))
        """For each tick: its time, its novelty, and the part of that inside beyond chance."""
        self.trust = np.ones(AGES, np.float32)
        """For each age bin, the power to which its likelihood is raised."""

    def count_moves(
        self, labels: Labels, slots: np.ndarray, now: float, elapsed: float, communities: int
    ) -> None:
        """Count the moves that have had time to be borne out, away from a label that had lasted."""
        watches, stop = labels.watches, now - C.recent / 2
        labelled = watches["labelled"][slots]
        moved = slots[(stop - elapsed < labelled) & (labelled <= stop)]
        before = watches["before"][moved]
        away = (before >= 0) & (before != labels.beliefs["label"][moved])
        proofs = np.sign(watches["proof"][moved[watches["jumped"][moved] & away]])
        at_risk = float(len(proofs) + np.count_nonzero(labelled < stop - C.recent))
        at_risk *= 1 - 1 / max(communities, 1)  # A fresh draw may give the same community.
        left = np.exp(-elapsed / (4 * C.memory) - min(len(proofs) / MOVES, elapsed / C.recent))
        self.moves = left * self.moves + [proofs.sum(), len(proofs), elapsed * at_risk]

    def learn_hazard(
        self, dispersion: float, inertia: float, blindness: float, habits: float
    ) -> None:
        """Moves count in full if three in four are borne out, beyond a standard error.

        `blindness` is the share of the signal that lies in marks, which bear nothing out.
        `habits` is the share of onsets that are. Breaking them raises a mover's hazard, so the
        hazard of the rest is lower than the rate seen.
        """
        net, count, exposure = self.moves.tolist()
        net += (count - net) * blindness
        prior = C.hazard / dispersion**2
        seen = min(2 * (net - inertia * count**0.5), count) / (exposure + 1e-9)
        self.hazard = max(seen * (1 - habits) ** 2, prior / (1 + prior * exposure))

    def note_mixing(
        self, now: float, novelty: float, inside: float, chance: float, bursts: float
    ) -> None:
        """Note how much of a snapshot's novelty was inside communities, where `chance` is the share
        that activity alone would give, and trust each age as far as the labels foretold it.
        Gatherings come with `bursts`, from 0 to 1. Without them, strangers who meet have moved."""
        if chance > 1 - 1e-6:
            self.mixing, self.trust = self.mixing[:0], np.ones(AGES, np.float32)
            return
        excess = (inside - chance * novelty) / (1 - chance)
        if len(self.mixing) and now - self.mixing[-1, 0] < C.tick:
            self.mixing[-1, 1:] += novelty, excess
            return
        kept = self.mixing[self.mixing[:, 0] > now - C.memory]
        self.mixing = np.vstack([kept, [now, novelty, excess]])
        self.trust = self._trust(age_bins(now - self.mixing[:, 0]), 0, bursts)

    def outlasted(self, now: float, bursts: float) -> bool:
        """Whether nodes have mingled for longer than any gathering: then their communities have
        changed, and what was usual is forgotten."""
        if self.trust.min() == 1:
            return False
        spells, count = (2 * (now - self.mixing[:, 0]) / C.recent).astype(int), 2 * GATHERING
        if self._trust(spells, count, bursts)[spells[spells < count]].max(initial=0) * C.change > 1:
            return False
        self.mixing, self.trust = self.mixing[:0], np.ones(AGES, np.float32)
        return True

    def _trust(self, bins: np.ndarray, first: int, bursts: float) -> np.ndarray:
        """How far the labels foretold the ticks in each bin, against those in the bins from the
        `first` on."""
        totals, excesses = (np.bincount(bins, self.mixing[:, each], AGES) for each in (1, 2))
        usual, prior = excesses[first:].sum() / max(totals[first:].sum(), 1e-9), C.shrinkage**2
        shares = (excesses + prior * usual) / (totals + prior)
        foretold = (np.maximum(shares, 0) + CHANCE) / (max(usual, 0) * C.mingle + CHANCE)
        return (foretold.clip(0, 1) ** (2 * bursts)).astype(np.float32)
