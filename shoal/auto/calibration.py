"""What is usual for a tie's marks, and what they tell beyond that."""

import numpy as np
from numpy import float32

from shoal.algorithms.jit import kernel
from shoal.auto.constants import C
from shoal.auto.description import Blocks
from shoal.auto.frozen import (
    CLASSES,
    COHORTS,
    MATURE,
    age_bin,
    began_at,
    busyness,
    log_weight,
    repeat_level,
)
from shoal.auto.marks import Marks
from shoal.auto.rows import span_of
from shoal.auto.ties import Ties
from shoal.state.stored import Stored

# Weights that differ by less than this, on the log scale, share a class or two.
LEAST_SPREAD = 0.1


class Calibration(Stored):
    """Running means, in which a review's ties stand for their share of all, or for more if they
    are a large sample."""

    FIELDS = "dispersion centre spread cohorts repeats entries sums histograms lifts noise"

    def __init__(self) -> None:
        self.dispersion = 1.0
        """The variance of a tie's contacts over their mean, or 1 if that is less."""
        self.centre, self.spread = 0.0, 1.0
        """The mean log weight, and the spread of what is left of it after both ends' usual."""
        self.cohorts = np.zeros((2, 2, COHORTS))
        """Ties and their repeats: by when they began, and by how busy their ends are."""
        self.repeats = np.zeros((2, COHORTS), np.float32)
        """The two factors of a tie's usual repeats."""
        self.entries = 0
        """The entries that there were when every node's profile was last written."""
        self.sums, self.histograms = np.zeros((2, 3)), np.zeros((2, CLASSES))
        """As `Blocks.mark_sums` gives them, and the pool of each mark's classes."""
        self.lifts = np.ones((CLASSES, CLASSES))
        self.noise = 0.0
        """The standard deviation of what a tie's marks say, in nats."""

    def learn_scale(
        self, ties: Ties, profiles: np.ndarray, slots: np.ndarray, arcs: bool, share: float
    ) -> None:
        """Write these nodes' usual marks in their profiles, and learn everyone's from them."""
        self.entries = ties.entries if share >= 1 else min(self.entries, ties.entries)
        sums, cohorts = np.zeros((len(slots), 2, 3)), np.zeros((2, 2, COHORTS))
        products, squares = _sum_rows(slots, *ties.arena, ties.horizon, sums)
        counts, contacts, weights = sums.transpose(2, 0, 1)
        total, nodes = max(counts.sum(), 1), np.count_nonzero(counts)
        # An analysis of variance says how far to trust each node's own mean weight.
        mean = weights.sum() / total
        variance, offsets = max(squares / total - mean**2, 0), weights - counts * mean
        among = np.sum(offsets**2 / np.maximum(counts, 1)) - variance * nodes
        among = max(among / max(total - nodes, 1), 1e-12)
        profiles["usual"][slots] = offsets / (counts + max(variance / among - 1, 1))
        profiles["contacts"][slots] = contacts
        spread = max(variance - 2 * among, variance / 16, LEAST_SPREAD**2) ** 0.5
        dispersion = max(products / max(contacts.sum(), 1) - contacts.sum() / total, 1)
        share = _weight(share, total)
        self.dispersion += share * float(dispersion - self.dispersion)
        self.centre += share * float(mean - self.centre)
        self.spread += share * float(spread - self.spread)

        sample = slots[:: int(8 * total) // C.job + 1].copy()
        _sum_cohorts(sample, *ties.arena, profiles, arcs, ties.horizon, ties.clock, cohorts)
        self.cohorts += cohorts - share * self.cohorts
        counts, repeats = self.cohorts
        typical = max(repeats[0].sum() / max(counts[0].sum(), 1), 1e-9)
        means = (repeats + 1e-3 * typical) / (counts + 1e-3)
        self.repeats = (means / [[typical], [1]]).astype(np.float32)

    def learn_lifts(self, blocks: Blocks) -> None:
        """Learn how marks differ inside and between."""
        kept = 1 - _weight(blocks.kind.share, len(blocks.frozen.entries))
        self.sums = kept * self.sums + np.array(blocks.mark_sums())
        self.histograms = kept * self.histograms + blocks.marks.histograms
        ratios = Marks(self.histograms).log_ratios(*self.sums)
        chances = np.outer(*self.histograms) + 1e-9
        self.lifts = np.exp(ratios)
        self.noise = float(np.average(ratios**2, weights=chances)) ** 0.5


def _weight(share: float, entries: float) -> float:
    return max(share, min(entries / C.job, 1) / 2)


@kernel
def _sum_rows(
    nodes: np.ndarray,
    rows: np.ndarray,
    codes: np.ndarray,
    ties: np.ndarray,
    horizon: float,
    sums: np.ndarray,
) -> tuple[float, float]:
    """For each node, out and in, add up its ties, their contacts and their log weights. Returns the
    sums of the squares of the last two."""
    contacts = weights = 0.0
    for place, node in enumerate(nodes):
        for at in span_of(rows[node]):
            if ties[at].last >= horizon:
                own, weight = sums[place, codes[at] & 1], np.float64(log_weight(ties[at].traffic, ties[at].contacts))
                own[0], own[1], own[2] = own[0] + 1, own[1] + ties[at].contacts, own[2] + weight
                contacts, weights = contacts + ties[at].contacts ** 2, weights + weight**2
    return contacts, weights


@kernel
def _sum_cohorts(
    nodes: np.ndarray,
    rows: np.ndarray,
    codes: np.ndarray,
    ties: np.ndarray,
    profiles: np.ndarray,
    arcs: bool,
    horizon: float,
    now: float,
    cohorts: np.ndarray,
) -> None:
    """Add these nodes' ties to `Calibration.cohorts`."""
    for node in nodes:
        for at in span_of(rows[node]):
            tie = ties[at]
            if tie.last >= horizon:
                busy = busyness(tie, profiles[node], profiles[codes[at] >> 1], codes[at] & 1, arcs)
                began = min(age_bin(began_at(float32(now - tie.last), tie.lag, tie.contacts)), MATURE)
                for way, cohort in enumerate((np.int32(began), np.int32(busy))):
                    cohorts[0, way, cohort] += 1
                    cohorts[1, way, cohort] += repeat_level(tie.contacts)
