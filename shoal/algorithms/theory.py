"""How well communities can be recovered from a number of snapshots, if nobody moves."""

import math
from bisect import bisect_left
from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

from shoal.algorithms.temporal.chains import Chains

# Beyond this, rounding in the matrix power begins to show.
MOST_SNAPSHOTS = 10**9
# Standard normal quadrature; the trapezoid rule converges geometrically on such integrands.
_POINTS = np.linspace(-8, 8, 161)
_WEIGHTS = np.exp(-(_POINTS**2) / 2) / np.exp(-(_POINTS**2) / 2).sum()
# Past this separation, in standard deviations, the neighbours' labels are as good as known.
_CERTAIN = 12.0


def divergence(chains: Chains, snapshots: int) -> float:
    """The Renyi divergence D, of order 1/2, between the two chains' paths of this length."""
    geometric = np.sqrt(np.prod(chains.table(), axis=0))
    start, step = geometric[0], geometric[1:]
    # Dividing by the growth rate keeps a long power from underflowing.
    growth = float(np.abs(np.linalg.eigvals(step)).max()) or 1.0
    overlap = float((start @ np.linalg.matrix_power(step / growth, snapshots - 1)).sum())
    if overlap <= 0:
        return math.inf
    return max(0.0, -2 * (math.log(overlap) + (snapshots - 1) * math.log(growth)))


def oracle_error(exponent: float, k: int) -> float:
    """The error of one who is told every other node's label, where `exponent` is n D / K.

    A node's K log-likelihoods are taken to be normal, with the separation that gives this
    exponent. So the error is 1 - 1/K without evidence, and falls as exp(-n D / K).
    """
    below = ndtr(_POINTS + 2 * math.sqrt(exponent))
    return float(_WEIGHTS @ (1 - below ** (k - 1)))


def expected_error(exponent: float, k: int) -> float:
    """The error when the other labels are estimates too, which weakens their evidence.

    This is the largest fixed point of the state evolution of belief propagation.
    """
    overlap = 1.0
    for _ in range(200):
        overlap, before = _overlap(2 * math.sqrt(exponent * overlap), k), overlap
        if before - overlap < 1e-5:
            break
    return oracle_error(exponent * overlap, k)


def least_snapshots(enough: Callable[[int], bool]) -> int | None:
    """The first number of snapshots that is `enough`, or None if there is none within reach."""
    count = bisect_left(range(1, MOST_SNAPSHOTS + 1), True, key=enough) + 1
    return count if count <= MOST_SNAPSHOTS else None


def _overlap(separation: float, k: int) -> float:
    """The mean posterior of the true label, scaled so that a guess gives 0 and certainty 1."""
    if separation > _CERTAIN:
        return 1.0
    # A softmax is the chance of being the largest once Gumbel noise is added to every score.
    levels = np.linspace(-8 * separation - 5, 8 * separation + 25, 300)

    def at_most(level: np.ndarray) -> np.ndarray:
        return np.exp(-np.exp(separation * _POINTS - level[:, None])) @ _WEIGHTS

    wins = at_most((levels[1:] + levels[:-1]) / 2 + separation**2) ** (k - 1)
    return max(0.0, (k * float(np.diff(at_most(levels)) @ wins) - 1) / (k - 1))
