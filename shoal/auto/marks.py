"""What marks tell. Inside and between, a mark's classes are two exponential tilts of their pool."""

import math

import numpy as np

from shoal.algorithms.jit import inline, kernel
from shoal.auto.constants import C
from shoal.auto.frozen import CLASSES

_SLOPES = np.sinh(np.linspace(-3, 3, 97)) / 3
_CLASSES = np.arange(CLASSES, dtype=float)
_POWERS = np.exp(_CLASSES[:, None] * _SLOPES)
MEAN, SLOPE, LOG_TOTAL, DIVERGENCE = range(4)
"""What is tabled of each tilt. Its divergence is from the pool."""


class Marks:
    """The tilts of two pooled histograms, found by their mean class.

    A set of ties is given as their count, and the sum of each mark's classes. Their
    likelihood is raised to the power `trust`.
    """

    def __init__(self, histograms: np.ndarray, trust: float = 1.0) -> None:
        self.histograms, self.tilts = histograms, np.empty((2, 4, len(_SLOPES)))
        _table(histograms, _POWERS, _SLOPES, self.tilts)
        self.tilts[:, SLOPE:] *= trust

    def line(self, inside: np.ndarray, between: np.ndarray) -> tuple[float, float, float]:
        """log P(classes | inside) / P(classes | between) is linear: its intercept and slopes."""
        return _line(self.tilts, inside, between)

    def log_ratios(self, inside: np.ndarray, between: np.ndarray) -> np.ndarray:
        """The same for each two classes, within `C.mark`."""
        intercept, first, second = self.line(inside, between)
        ratios = (intercept + first * _CLASSES)[:, None] + second * _CLASSES
        return np.minimum(np.maximum(ratios, -C.mark), C.mark)


@kernel(brief=True)
def _table(pools: np.ndarray, powers: np.ndarray, slopes: np.ndarray, tilts: np.ndarray) -> None:
    for mark, tilt in enumerate(tilts):
        for at, slope in enumerate(slopes):
            count = total = moment = 0.0
            for level in range(CLASSES):
                held = pools[mark, level] + 1e-3
                count, total = count + held, total + held * powers[level, at]
                moment += held * powers[level, at] * level
            tilt[MEAN, at], tilt[SLOPE, at] = moment / total, slope
            tilt[LOG_TOTAL, at] = math.log(total / count)
            tilt[DIVERGENCE, at] = slope * tilt[MEAN, at] - tilt[LOG_TOTAL, at]


@inline
def _read(tilt: np.ndarray, row: int, mean: float) -> float:
    """A row's value at the tilt that has this mean class."""
    low, count = 0, tilt.shape[1] - 1
    while count > 1:
        low, count = low + (count >> 1) * (tilt[MEAN, low + (count >> 1)] < mean), count + 1 >> 1
    low = min(low, tilt.shape[1] - 2)
    part = (mean - tilt[MEAN, low]) / max(tilt[MEAN, low + 1] - tilt[MEAN, low], 1e-300)
    return float(tilt[row, low] + min(max(part, 0), 1) * (tilt[row, low + 1] - tilt[row, low]))


@inline
def gain(tilt: np.ndarray, inside: float, within: float, between: float, across: float) -> float:
    """The nats that a mark saves by being higher inside than between, if any. There are so many
    ties `inside` and `between`, whose classes add up to `within` and `across`."""
    inside, between = max(inside, 1e-9), max(between, 1e-9)
    if within / inside <= across / between + 1e-9:
        return 0.0
    fit = inside * _read(tilt, DIVERGENCE, within / inside)
    fit += between * _read(tilt, DIVERGENCE, across / between)
    fit -= (inside + between) * _read(tilt, DIVERGENCE, (within + across) / (inside + between))
    return max(fit - math.log1p(min(inside, between)) / 2 - 1e-6, 0.0)


@kernel(brief=True)
def _line(tilts: np.ndarray, inside: np.ndarray, between: np.ndarray) -> tuple[float, float, float]:
    intercept = first = second = 0.0
    for mark, tilt in enumerate(tilts):
        within, across, first, second = inside[1 + mark], between[1 + mark], second, 0.0
        if gain(tilt, inside[0], within, between[0], across):
            pool = (within + across) / max(inside[0] + between[0], 1)  # Each side gets one such.
            high, low = (within + pool) / (inside[0] + 1), (across + pool) / (between[0] + 1)
            second = _read(tilt, SLOPE, high) - _read(tilt, SLOPE, low)
            intercept -= _read(tilt, LOG_TOTAL, high) - _read(tilt, LOG_TOTAL, low)
    return intercept, first, second
