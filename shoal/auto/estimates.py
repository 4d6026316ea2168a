"""How edges begin, last and end, inside and between: for users, and for dating a tie's evidence."""

import math
from typing import Any

import numpy as np

from shoal.auto.constants import C
from shoal.auto.rows import ENDED, IGNORED, KEPT, NEW, REPEATED
from shoal.state.stored import Stored


class Estimates(Stored):
    """Counts of edges by kind, between and inside, faded over `C.recent` rounds."""

    FIELDS = "counts snapshots rounds remembered pairs ties familiar fresh durations"

    def __init__(self) -> None:
        self.counts = np.zeros((IGNORED + 1, 2))
        self.snapshots = self.rounds = 0.0
        self.remembered = 0.0
        """The snapshots that had edges, faded as a tie's contacts are."""
        self.pairs, self.ties = [0.0, 0.0], [0.0, 0.0]
        """All pairs between and inside, and those that have a tie."""
        self.familiar = 0.0
        """The chance that a fresh draw from the block model is of a pair that has a tie."""
        self.fresh = 1.0
        """The chance that a repeat is such a draw, and no habit."""
        self.durations = [0.0, 0.0]
        """The log-likelihood ratios, inside over between, of an edge's end and of its going on."""

    @property
    def burstiness(self) -> float:
        """The share of onsets that are habit: repeats, beyond those of fresh draws."""
        new, repeated = map(sum, self.counts[: REPEATED + 1].tolist())
        excess = repeated / max(new + repeated, 1e-9) - self.familiar
        return min(max(excess / max(1 - self.familiar, 1e-9), 0.0), 1.0)

    @property
    def new_ties(self) -> float:
        """How many are made in a round."""
        return float(self.counts[NEW].sum()) / max(self.rounds, 1e-9)

    @property
    def unusual(self) -> float:
        """The chance that a contact is no habit. Where onsets are habits, so is an edge kept up."""
        new, repeated, kept = map(sum, self.counts[: KEPT + 1].tolist())
        habits = self.burstiness
        return max(1 - habits, 1e-9) / (1 + habits * kept / max(new + repeated, 1e-9))

    def count(self, tallies: np.ndarray, snapshots: int, gap: float, rounds: float) -> None:
        """Note a snapshot that came `gap` rounds after the last, and took so many."""
        left = math.exp(-gap / C.recent)
        self.counts = left * self.counts + tallies / 2
        self.snapshots, self.rounds = left * self.snapshots + snapshots, left * self.rounds + rounds
        self.remembered = self.remembered * math.exp(-2 * gap / C.memory) + 1

    def learn(self, pairs: np.ndarray, ties: np.ndarray) -> None:
        """Take the numbers of pairs and of ties, between and inside."""
        self.pairs, self.ties = pairs.tolist(), ties.tolist()
        onsets, kept = self.counts[NEW] + self.counts[REPEATED], self.counts[KEPT]
        filled = np.minimum(ties / np.maximum(pairs, 1), 1)
        self.familiar = float(onsets @ filled / max(onsets.sum(), 1))
        by_chance = self.familiar * (self.counts[NEW].sum() + 1) + 1e-9
        repeats = (1 - self.familiar) * self.counts[REPEATED].sum() + 1e-9
        self.fresh = float(min(by_chance / repeats, 1))
        outcomes = np.column_stack([onsets, kept])
        outcomes += C.shrinkage**2 * (outcomes.sum(axis=0) + 1) / (outcomes.sum() + 2)
        between, inside = outcomes / outcomes.sum(axis=1, keepdims=True)
        ending, keeping = np.log(inside / between).tolist()
        self.durations = [min(ending, 0.0), max(min(keeping, -2 * ending), 0.0)]

    def parameters(self, hazard: float, lasting: bool) -> dict[str, Any]:
        snapshots = max(self.snapshots, 1)
        counts, chains = (self.counts / snapshots).tolist(), []
        for side in (0, 1):
            onsets, kept = counts[NEW][side] + counts[REPEATED][side], counts[KEPT][side]
            edges = self.ties[side] if lasting else onsets + kept
            kept = max(edges - counts[ENDED][side], 0) if lasting else kept
            pairs = max(self.pairs[side], edges, 1)
            starts, stays = min(onsets / max(pairs - edges, 1), 1), kept / max(edges, 1e-9)
            shares = [1 - edges / pairs, edges / pairs]
            chains.append((shares, [[1 - starts, starts], [1 - stays, stays]]))
        return {
            "mu": chains[1][0],
            "nu": chains[0][0],
            "P": chains[1][1],
            "Q": chains[0][1],
            "drift": float(min(hazard * self.rounds / snapshots, 1)),
            "burstiness": self.burstiness,
        }
