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
        sums, self.spans = _tally(
            evidence.keys, evidence.weights, evidence.spans, evidence.degrees, labels, count
        )
        self.parts = Parts(*sums)
        self.k = int(np.count_nonzero(self.parts.sizes))
        exposure, squares = self.parts.exposure, self.parts.squares
        self.exposure = max(2 * evidence.total**2 - squares.sum() / 2, 1e-300)
        self.between = self.spans[0].sum()
        self.between_exposure = max(self.exposure - exposure.sum(), 1e-9 * self.exposure)
        self.typical, self.dispersion = evidence.typical, evidence.dispersion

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

    @cached_property
    def span_support(self) -> np.ndarray:
        """For each class of duration, its log-likelihood ratio, inside over between."""
        if self._duration_gain <= 0 or not self.spans.any(axis=1).all():
            return np.zeros(SPANS)
        counts = (
            self.spans / self.typical
            + SPANS * self.spans.sum(axis=1)[:, None] / 2 / self.evidence.total
        )
        logs = np.log(counts / counts.sum(axis=1, keepdims=True))
        return logs[1] - logs[0]

    def model(self, even: bool) -> np.ndarray:
        """The parameters that belief propagation needs."""
        parts, unit = self.parts, self.typical
        ratios = density_ratios(parts.inside / unit, parts.volumes / unit, parts.squares / unit**2)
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

    @cached_property
    def _duration_gain(self) -> float:
        counts = self.spans / self.typical
        totals = counts.sum(axis=1, keepdims=True)
        fit = _fit(counts, totals * counts.sum(axis=0) / totals.sum()).sum()
        return float(fit - (np.count_nonzero(counts.sum(axis=0)) - 1) * np.log1p(totals.min()) / 2)

    def _costs(self, parts: Parts) -> np.ndarray:
        """Each community's share of the cost: its density, less the orderings of its members."""
        return np.log1p(parts.inside / self.typical) / 2 - _log_factorials(parts.sizes)

    def _size_cost(self, k: int) -> float:
        """Naming k sizes in any order, log C(n - 1, k - 1) / k!, and k itself."""
        n = max(self.evidence.n, k)
        ways = math.lgamma(n) - math.lgamma(n - k + 1) - math.lgamma(k) - math.lgamma(k + 1)
        return ways + math.log(k)


def density_ratios(inside: np.ndarray, volumes: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Each community's density over the background, kept finite by a weak prior."""
    total = volumes.sum()
    share = (2 * inside.sum() + 1) / (total + 2)
    shrunk = (inside + SHRINKAGE * share) / (volumes / 2 + SHRINKAGE)
    densities = shrunk / np.maximum(volumes - squares / np.maximum(volumes, 1e-9), 1)
    background = (total - 2 * inside.sum() + 1) / max(total**2 - (volumes**2).sum(), 1)
    return densities / background


def _fit(count: np.ndarray | float, exposure: np.ndarray | float) -> np.ndarray:
    """count · log(count / exposure): a Poisson log-likelihood at its best rate."""
    return count * np.log((count + 1e-300) / (exposure + 1e-12))


@kernel(allocates=True)
def _log_factorials(sizes: np.ndarray) -> np.ndarray:
    logs = np.empty(len(sizes))
    for row in range(len(sizes)):
        logs[row] = math.lgamma(sizes[row] + 1)
    return logs


@kernel(allocates=True)
def _tally(
    keys: np.ndarray,
    weights: np.ndarray,
    spans: np.ndarray,
    degrees: np.ndarray,
    labels: np.ndarray,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of Parts; and the weight in each class of duration, between and inside."""
    sums, classes = np.zeros((4, count)), np.zeros((2, SPANS))
    for node in range(len(labels)):
        label, square = labels[node], degrees[node] ** 2
        sums[0, label] += 1
        sums[1, label] += degrees[node]
        sums[2, label] += square
    for pair in range(len(keys)):
        label = uint32(labels[uint32(keys[pair] >> 32)])
        same = uint32(label == labels[uint32(keys[pair])])
        sums[3, label] += weights[pair] * same
        classes[same, spans[pair]] += weights[pair]
    return sums, classes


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
