"""The description length of a partition, under a degree-corrected planted partition.

Pairs in community k have rate ω_k d_i d_j and all others ω_0 d_i d_j; durations have one
distribution inside and one between. Real counts are more dispersed than Poisson's and dense binary
graphs less, so log-likelihoods are divided by the measured dispersion.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy import uint32

from shoal.algorithms.auto.beliefs import make_model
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

    def take(self, which: np.ndarray | slice) -> "Parts":
        return Parts(*(column[which] for column in self))

    def joined(self, other: "Parts", between: np.ndarray) -> "Parts":
        sums = [a + b for a, b in zip(self, other, strict=True)]
        return Parts(sums[0], sums[1], sums[2], sums[3] + between)

    @property
    def exposure(self) -> np.ndarray:
        """Σ d_i d_j over the pairs within."""
        return np.maximum(self.volumes**2 - self.squares, 0) / 2


class Blocks:
    """A labelling of the evidence's nodes, with its counts. Labels are int32, from 0."""

    def __init__(self, evidence: Evidence, labels: np.ndarray, count: int | None = None) -> None:
        self.evidence, self.labels = evidence, labels
        count = int(labels.max(initial=-1)) + 1 if count is None else count
        self.parts = Parts(np.zeros(count), np.zeros(count), np.zeros(count), np.zeros(count))
        self.typical, self.dispersion = evidence.typical, evidence.dispersion
        self.span_support = np.zeros(SPANS)
        """For each class of duration, its log-likelihood ratio, inside over between."""
        pairs, spans = (evidence.keys, evidence.weights, evidence.spans), np.zeros((2, SPANS))
        self.k, self.between, self.exposure, self.between_exposure = _tally(
            *pairs, evidence.degrees, labels, *self.parts, spans
        )
        self._duration_gain = _weigh_durations(spans, self.typical, self.span_support)

    @cached_property
    def gain(self) -> float:
        """The log-likelihood over that of a single community, in nats."""
        fit = _fit(self.parts.inside, self.parts.exposure).sum()
        fit += _fit(self.between, self.between_exposure) - _fit(self.evidence.total, self.exposure)
        return float(fit / self.dispersion + max(self._duration_gain, 0))

    @cached_property
    def saving(self) -> float:
        """The nats saved over a single community, once labels and densities are paid for."""
        if self.k == 1:
            return 0.0
        n = self.evidence.n
        choices = math.lgamma(n + 1) + self._size_cost(self.k)
        return float(self.gain - choices - self._costs(self.parts).sum())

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

    def saved_apart(self, a: Parts, b: Parts, cut: np.ndarray, joined: bool) -> np.ndarray:
        """For each of some pairs of sets, the nats saved by their being two communities, not one,
        durations aside. `joined` says which they are now; `cut` is the weight between them."""
        whole, across = a.joined(b, cut), a.volumes * b.volumes
        rest = np.maximum(self.between - cut * (not joined), 0)
        exposure = np.maximum(self.between_exposure - across * (not joined), 0)
        fit = _fit(a.inside, a.exposure) + _fit(b.inside, b.exposure)
        fit += _fit(rest + cut, exposure + across)
        fit -= _fit(whole.inside, whole.exposure) + _fit(rest, exposure)
        k = self.k + joined
        cost = self._costs(a) + self._costs(b) - self._costs(whole)
        return fit / self.dispersion - cost - self._size_cost(k) + self._size_cost(k - 1)

    def worth(self) -> np.ndarray:
        """The nats that each community saves, against its nodes' being scattered over the rest."""
        parts, background = self.parts, self.evidence.total / self.exposure
        fit = _fit(parts.inside, parts.exposure) - parts.inside * (math.log(background) + 1)
        fit = (fit + parts.exposure * background) / self.dispersion
        naming = parts.sizes * math.log(self.evidence.n / self.k)
        return fit - naming - self._costs(parts) - math.log(self.evidence.n / self.k)

    def _costs(self, parts: Parts) -> np.ndarray:
        """Each community's share of the cost: its density, less the orderings of its members."""
        costs = np.empty(len(parts.sizes))
        _costs(parts.sizes, parts.inside, self.typical, costs)
        return costs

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


def _fit(count: np.ndarray | float, exposure: np.ndarray | float) -> np.ndarray:
    """count · log(count / exposure): a Poisson log-likelihood at its best rate."""
    return count * np.log((count + 1e-300) / (exposure + 1e-12))


@kernel
def _costs(sizes: np.ndarray, inside: np.ndarray, typical: float, costs: np.ndarray) -> None:
    for row in range(len(sizes)):
        costs[row] = math.log1p(inside[row] / typical) / 2 - math.lgamma(sizes[row] + 1)


@kernel
def _tally(
    keys: np.ndarray,
    weights: np.ndarray,
    spans: np.ndarray,
    degrees: np.ndarray,
    labels: np.ndarray,
    sizes: np.ndarray,
    volumes: np.ndarray,
    squares: np.ndarray,
    inside: np.ndarray,
    classes: np.ndarray,
) -> tuple[int, float, float, float]:
    """Fill in Parts; and the weight in each class of duration, between and inside. Returns the
    number of communities, the weight between them, and the exposure of all pairs and of those."""
    for node in range(len(labels)):
        label = uint32(labels[node])
        sizes[label] += 1
        volumes[label] += degrees[node]
        squares[label] += degrees[node] ** 2
    for pair in range(len(keys)):
        label = uint32(labels[uint32(keys[pair] >> 32)])
        same = uint32(label == labels[uint32(keys[pair])])
        inside[label] += weights[pair] * same
        classes[same, spans[pair]] += weights[pair]
    k, total, between, across, within = 0, 0.0, 0.0, 0.0, 0.0
    for row in range(len(sizes)):
        k += sizes[row] > 0
        within += max(volumes[row] ** 2 - squares[row], 0) / 2
        across += total * volumes[row]
        total += volumes[row]
    for span in range(SPANS):
        between += classes[0, span]
    exposure = max(within + across, 1e-300)
    return k, between, exposure, max(across, 1e-9 * exposure)


@kernel
def _weigh_durations(classes: np.ndarray, typical: float, support: np.ndarray) -> float:
    """The nats gained, less their cost, if durations differ between and inside. If that is
    positive, write each class's log-likelihood ratio in `support`."""
    between = inside = fit = 0.0
    for span in range(SPANS):
        between, inside = between + classes[0, span], inside + classes[1, span]
    total, used = between + inside, 0
    for span in range(SPANS):
        share = (classes[0, span] + classes[1, span]) / total
        used += share > 0
        for side, weight in enumerate((between, inside)):
            if classes[side, span] > 0:
                fit += classes[side, span] * math.log(classes[side, span] / (weight * share))
    gain = fit / typical - (used - 1) * math.log1p(min(between, inside) / typical) / 2
    if gain > 0 and between > 0 and inside > 0:
        prior = SPANS / 2 * typical / total  # For each class, as a share of its side's weight.
        for span in range(SPANS):
            support[span] = math.log(
                (classes[1, span] / inside + prior) / (classes[0, span] / between + prior)
            )
    return gain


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
