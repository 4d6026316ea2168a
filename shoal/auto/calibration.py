"""What is usual for a tie's marks, and what they tell beyond that."""

from typing import Any

import numpy as np
from numpy import float32

from shoal.algorithms.jit import kernel, prefetch
from shoal.algorithms.threads import spread
from shoal.auto.constants import C
from shoal.auto.description import MarkSample
from shoal.auto.frozen import (
    CLASSES,
    COHORTS,
    MATURE,
    age_bin,
    began_at,
    busyness,
    log_weight,
    repeat_level,
    usual_weight,
)
from shoal.auto.labels import Labels
from shoal.auto.marks import Marks
from shoal.auto.rows import span_of
from shoal.auto.shards import Shard
from shoal.auto.ties import Ties
from shoal.state.stored import Stored

# Weights that differ by less than this, on the log scale, share a class or two.
LEAST_SPREAD = 0.1
# The usual repeats are learned from a sample of about this many entries.
SAMPLE = 30_000


class Calibration(Stored):
    """Running means, in which a review's ties stand for their share of all, or for more if they
    are a large sample."""

    FIELDS = "dispersion centre spread cohorts usual entries sums histograms lifts noise"

    def __init__(self) -> None:
        self.dispersion = 1.0
        """The variance of a tie's contacts over their mean, or 1 if that is less."""
        self.centre, self.spread = 0.0, 1.0
        """The mean log weight, and the spread of what is left of it after both ends' usual."""
        self.cohorts = np.zeros((2, 3, COHORTS))
        """Ties, and the sums of a mark, for each row of `usual`."""
        self.usual = np.zeros((3, COHORTS), np.float32)
        """The two factors of a tie's usual repeats: by when it began, and by how busy its ends are.
        Then by the latter, its log weight beyond its ends' usual: two busy nodes meet many times
        in a snapshot, which neither's mean foretells."""
        self.entries = 0
        """The entries that there were when every node's profile was last written."""
        self.sums, self.histograms = np.zeros((2, 3)), np.zeros((2, CLASSES))
        """As `Blocks.mark_sums` gives them, and the pool of each mark's classes."""
        self.lifts = np.ones((CLASSES, CLASSES))
        self.noise = 0.0
        """The standard deviation of what a tie's marks say, in nats."""

    def learn_scale(
        self, ties: Ties, labels: Labels, slots: np.ndarray, arcs: bool, share: float
    ) -> None:
        """Write these nodes' usual marks in their profiles, and learn everyone's from them."""
        self.entries = ties.entries if share >= 1 else min(self.entries, ties.entries)
        profiles, ways = labels.profiles, 1 + arcs
        sums = ties.shards.ask(_row_sums, slots, given=(ways, ties.horizon)).joined()["sums"]
        counts, contacts, weights, products, squares = sums.swapaxes(0, 1)
        products, squares = products.sum(), squares.sum()
        total, nodes = max(counts.sum(), 1), np.count_nonzero(counts)
        # An analysis of variance says how far to trust each node's own mean weight.
        mean = weights.sum() / total
        variance, offsets = max(squares / total - mean**2, 0), weights - counts * mean
        among = np.sum(offsets**2 / np.maximum(counts, 1)) - variance * nodes
        among = max(among / max(total - nodes, 1), 1e-12)
        profiles["usual"][slots, :ways] = offsets / (counts + max(variance / among - 1, 1))
        profiles["contacts"][slots, :ways] = contacts
        labels.outdate(slots, "marks")
        scatter = max(variance - 2 * among, variance / 16, LEAST_SPREAD**2) ** 0.5
        dispersion = max(products / max(contacts.sum(), 1) - contacts.sum() / total, 1)
        share = _weight(share, total)
        self.dispersion += share * float(dispersion - self.dispersion)
        self.centre += share * float(mean - self.centre)
        self.spread += share * float(scatter - self.spread)

        sample = slots[:: int(total) // SAMPLE + 1].copy()
        given = arcs, ties.horizon, ties.clock, float(mean)
        cohorts = sum(ties.shards.ask(_cohorts, sample, given=given).results)
        self.cohorts += cohorts - share * self.cohorts
        counts, marks = self.cohorts
        typical = max(marks[0].sum() / max(counts[0].sum(), 1), 1e-9)
        began, busy = (marks[:2] + 1e-3 * typical) / (counts[:2] + 1e-3)
        weights = marks[2] / (counts[2] + C.shrinkage)
        self.usual = np.array([began / typical, busy, weights], np.float32)

    def learn_lifts(self, sample: MarkSample) -> None:
        """Learn how marks differ inside and between."""
        kept = 1 - _weight(sample.kind.share, sample.entries)
        self.sums = kept * self.sums + sample.sums
        self.histograms = kept * self.histograms + sample.histograms
        ratios = Marks(self.histograms, sample.kind.trust).log_ratios(*self.sums)
        chances = np.outer(*self.histograms) + 1e-9
        self.lifts = np.exp(ratios)
        self.noise = float(np.average(ratios**2, weights=chances)) ** 0.5


def _weight(share: float, entries: float) -> float:
    return max(share, min(entries / C.job, 1) / 2)


def _row_sums(shard: Shard, slots: np.ndarray, ways: int, horizon: float) -> np.ndarray:
    found = np.zeros(len(slots), [("sums", float, (5, ways))])
    given = *shard.arena.arrays, horizon, found["sums"]
    spread(lambda a, b: _sum_rows(slots, a, b, *given), len(slots), 16 * len(slots))
    return found


def _cohorts(shard: Shard, slots: np.ndarray, *given: Any) -> np.ndarray:
    """Its terms have so few digits that their sum is exact, and so the same on any shards."""
    cohorts = np.zeros((2, 3, COHORTS))
    _sum_cohorts(slots, *shard.arena.arrays, shard.known.profiles, *given, cohorts)
    return cohorts


@kernel
def _sum_rows(
    nodes: np.ndarray,
    start: int,
    stop: int,
    rows: np.ndarray,
    codes: np.ndarray,
    ties: np.ndarray,
    horizon: float,
    sums: np.ndarray,
) -> None:
    """For each node, out and in, add up its ties, their contacts and their log weights; and the
    squares of the last two."""
    for place in range(start, stop):
        node = nodes[place]
        prefetch(rows, nodes[min(place + 8, len(nodes) - 1)])
        soon = rows[nodes[min(place + 3, len(nodes) - 1)]]
        for line in range(0, min(soon.length, 96), 3):
            prefetch(ties, soon.start + line)
        for way in range(1 + (rows[node].incoming > 0)):
            count = contacts = weights = products = squares = 0.0
            for at in span_of(rows[node]):
                tie = ties[at]
                if tie.last >= horizon and (not rows[node].incoming or codes[at] & 1 == way):
                    weight = np.float64(log_weight(tie.traffic, tie.contacts))
                    count, contacts, weights = count + 1, contacts + tie.contacts, weights + weight
                    products, squares = products + tie.contacts**2, squares + weight**2
            for column, value in enumerate((count, contacts, weights, products, squares)):
                sums[place, column, way] = value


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
    centre: float,
    cohorts: np.ndarray,
) -> None:
    """Add these nodes' ties to `Calibration.cohorts`."""
    for node in nodes:
        for at in span_of(rows[node]):
            tie = ties[at]
            if tie.last >= horizon:
                own, other, incoming = profiles[node], profiles[codes[at] >> 1], codes[at] & 1
                busy = busyness(tie, own, other, incoming, arcs)
                began = age_bin(began_at(float32(now - tie.last), tie.lag, tie.contacts))
                usual = centre + usual_weight(own, other, incoming, arcs)
                weight = np.rint((log_weight(tie.traffic, tie.contacts) - usual) * 1024) / 1024
                for row, cohort in enumerate((np.int32(min(began, MATURE)), busy, busy)):
                    cohorts[0, row, cohort] += 1
                    cohorts[1, row, cohort] += repeat_level(tie.contacts) if row < 2 else weight
