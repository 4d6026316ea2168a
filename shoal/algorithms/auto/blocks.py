"""A partition of the evidence: what it saves, and the model that it implies."""

import math
from typing import NamedTuple

import numpy as np
from numpy import uint32

from shoal.algorithms.auto.beliefs import make_model
from shoal.algorithms.auto.description import describe, weigh_alone, weigh_apart
from shoal.algorithms.auto.evidence import SPANS, Evidence
from shoal.algorithms.jit import kernel

# A community's inside share is drawn towards the common one by this many pairs' worth.
SHRINKAGE = 10.0


class Parts(NamedTuple):
    """Sums over each of some sets of nodes."""

    sizes: np.ndarray
    volumes: np.ndarray
    """Σ d."""
    squares: np.ndarray
    """Σ d²."""
    inside: np.ndarray
    """The weight of the pairs within."""
    exposure: np.ndarray
    """Their Σ d_i d_j."""

    def take(self, which: np.ndarray) -> "Parts":
        return Parts(*(column[which] for column in self))


class Blocks:
    """A labelling of the evidence's nodes, with its counts. Labels are int32, from 0.

    `gain` is its log-likelihood over that of a single community, in nats.
    """

    def __init__(self, evidence: Evidence, labels: np.ndarray, count: int | None = None) -> None:
        self.evidence, self.labels = evidence, labels
        count = int(labels.max(initial=-1)) + 1 if count is None else count
        self.typical, self.dispersion = evidence.typical, evidence.dispersion
        self._sums, classes = np.zeros((len(Parts._fields), count)), np.zeros((3, SPANS))
        pairs = evidence.keys, evidence.weights, evidence.spans, evidence.degrees
        found = describe(*pairs, labels, self.typical, self.dispersion, self._sums, classes)
        self.k, self.gain, self._cost, self.between, self.between_exposure, self.exposure = found
        self.parts = Parts(*self._sums)
        self.span_support = classes[2]
        """For each class of duration, its log-likelihood ratio, inside over between."""

    @property
    def saving(self) -> float:
        """The nats saved over a single community, once labels and densities are paid for."""
        if self.k == 1:
            return 0.0
        return self.gain - self._cost - math.lgamma(self.evidence.n + 1) - self._size_cost(self.k)

    def model(self, even: bool) -> np.ndarray:
        """The parameters that belief propagation needs."""
        parts = self.parts
        ratios = density_ratios(parts.inside, parts.volumes, parts.squares, self.typical)
        shares = parts.volumes / (2 * self.evidence.total)
        return make_model(parts.sizes, ratios, shares, 1e-9 if even else 1 / self.dispersion)

    @property
    def assortative(self) -> bool:
        """Whether members meet more often than others, or for longer."""
        denser = self.between / self.between_exposure < self.evidence.total / self.exposure
        return bool(denser or self.span_support[0] < 0)

    def expected_share(self, others: Evidence | None = None) -> float:
        """The share of all onsets that the model expects from its own pairs, or from `others`."""
        evidence = self.evidence
        keys, degrees, labels = evidence.keys, evidence.degrees, self.labels
        if others is not None:
            places, known = evidence.find(others.slots)
            keys, degrees, labels = others.keys, degrees[places] * known, labels[places]
        rates = self.parts.inside / np.maximum(self.parts.exposure, 1e-9)
        background = self.between / self.between_exposure
        return _expected(keys, degrees, labels, rates, background) / evidence.total

    def saved_apart(
        self,
        first: np.ndarray,
        second: np.ndarray,
        cuts: np.ndarray,
        halves: "Blocks | None" = None,
    ) -> np.ndarray:
        """For some pairs of communities, the nats saved by their being two and not one, durations
        aside. `cuts` is the weight between them. They may be the `halves` of communities."""
        saved, k = np.empty(len(cuts)), self.k + bool(halves)
        given = self.between, self.between_exposure, self.typical, self.dispersion
        weigh_apart((halves or self)._sums, first, second, cuts, bool(halves), *given, saved)
        return saved - (self._size_cost(k) - self._size_cost(k - 1))

    def worth(self) -> np.ndarray:
        """The nats that each community saves, against its nodes' being scattered over the rest."""
        saved, background = np.empty(len(self.parts.sizes)), self.evidence.total / self.exposure
        naming = math.log(self.evidence.n / self.k)
        weigh_alone(self._sums, background, naming, self.typical, self.dispersion, saved)
        return saved

    def _size_cost(self, k: int) -> float:
        """Naming k sizes in any order, log C(n - 1, k - 1) / k!, and k itself."""
        n = max(self.evidence.n, k)
        ways = math.lgamma(n) - math.lgamma(n - k + 1) - math.lgamma(k) - math.lgamma(k + 1)
        return ways + math.log(k)


def density_ratios(
    inside: np.ndarray, volumes: np.ndarray, squares: np.ndarray, unit: float = 1.0
) -> np.ndarray:
    """Each community's density over the background, kept finite by a weak prior. Weights count
    in multiples of `unit`."""
    ratios = np.empty(len(inside))
    _density_ratios(inside, volumes, squares, unit, ratios)
    return ratios


@kernel
def _density_ratios(
    inside: np.ndarray, volumes: np.ndarray, squares: np.ndarray, unit: float, ratios: np.ndarray
) -> None:
    total = within = products = 0.0
    for label in range(len(ratios)):
        total += volumes[label] / unit
        within += 2 * inside[label] / unit
        products += (volumes[label] / unit) ** 2
    share, background = (
        (within + 1) / (total + 2),
        (total - within + 1) / max(total**2 - products, 1),
    )
    for label in range(len(ratios)):
        volume = volumes[label] / unit
        shrunk = (inside[label] / unit + SHRINKAGE * share) / (volume / 2 + SHRINKAGE)
        others = volume - squares[label] / unit**2 / max(volume, 1e-9)
        ratios[label] = shrunk / max(others, 1) / background


@kernel
def _expected(
    keys: np.ndarray, degrees: np.ndarray, labels: np.ndarray, rates: np.ndarray, background: float
) -> float:
    total = 0.0
    for key in keys:
        low, high = uint32(key >> 32), uint32(key)
        rate = rates[uint32(labels[low])] if labels[low] == labels[high] else background
        total += rate * degrees[low] * degrees[high]
    return total
