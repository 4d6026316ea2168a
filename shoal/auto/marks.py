"""What marks tell. Inside and between, a mark's classes are two exponential tilts of their pool."""

import numpy as np

from shoal.auto.constants import C
from shoal.auto.frozen import CLASSES

_SLOPES = np.sinh(np.linspace(-3, 3, 97)) / 3
_POWERS = np.exp(_SLOPES[:, None] * (np.arange(CLASSES) - (CLASSES - 1) / 2))


class Marks:
    """The tilts of two pooled histograms, found by their mean class."""

    def __init__(self, histograms: np.ndarray) -> None:
        self.histograms = histograms
        pools = (histograms + 1e-3) / (histograms + 1e-3).sum(axis=1, keepdims=True)
        tilts = pools[:, None, :] * _POWERS
        totals = tilts.sum(axis=2)
        self._means = tilts @ np.arange(CLASSES) / totals
        self._log_totals = np.log(totals)
        self._divergences = _SLOPES * (self._means - (CLASSES - 1) / 2) - self._log_totals

    def gains(self, inside: np.ndarray, between: np.ndarray) -> np.ndarray:
        """The nats that each mark saves by being higher inside than between, if any. The last axis
        of both holds a count of ties and the sum of each mark's classes."""
        sets = np.stack([inside, between, inside + between])
        counts = np.maximum(sets[..., 0], 1e-9)
        cost = np.log1p(np.minimum(counts[0], counts[1])) / 2 + 1e-6
        gains = np.empty((*inside.shape[:-1], 2))
        for mark in range(2):
            means = sets[..., 1 + mark] / counts
            fits = counts * np.interp(means, self._means[mark], self._divergences[mark])
            gains[..., mark] = (fits[0] + fits[1] - fits[2] - cost) * (means[0] > means[1])
        return np.maximum(gains, 0)

    def log_ratios(self, inside: np.ndarray, between: np.ndarray) -> np.ndarray:
        """For each two classes, log P(classes | inside) / P(classes | between)."""
        ratios, pool = np.zeros((2, CLASSES)), (inside + between) / max(inside[0] + between[0], 1)
        for mark in np.flatnonzero(self.gains(inside, between)):
            for sign, sums in ((1, inside + pool), (-1, between + pool)):
                mean, means = sums[1 + mark] / sums[0], self._means[mark]
                slope = np.interp(mean, means, _SLOPES)
                log_total = np.interp(slope, _SLOPES, self._log_totals[mark])
                ratios[mark] += sign * (
                    slope * (np.arange(CLASSES) - (CLASSES - 1) / 2) - log_total
                )
        return (ratios[0][:, None] + ratios[1]).clip(-C.mark, C.mark)
