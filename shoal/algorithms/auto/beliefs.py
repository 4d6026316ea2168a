"""A node's belief about its community, and how neighbours' messages change it.

A belief names at most three candidates; the rest of its probability is spread over all other
communities by their priors. A message carries only the sender's best labels. So nothing is n x K.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32, uint32

from shoal.algorithms.jit import inline, kernel

CANDIDATES = 3
REST = CANDIDATES
"""The column of `odds` for all other communities."""

# Columns of a model, which has a row for each community after row 0, "none".
PRIOR, LOG_RATIO, RATIO, PENALTY = range(4)

# The least probability kept, so that no community is ever ruled out by rounding.
TINY = 1e-30


class Beliefs(NamedTuple):
    """Arrays with a row of four for each node. All zeros is "nothing known"."""

    names: np.ndarray
    """Candidates' numbers plus one, best first (int32); then the clock at the last update."""
    odds: np.ndarray
    """The candidates' probabilities, then the rest (float32)."""
    jumps: np.ndarray
    """Expected moves so far given each of those four cases, less their mean (float32)."""

    @classmethod
    def blank(cls, n: int) -> "Beliefs":
        return cls(np.zeros((n, 4), np.int32), np.zeros((n, 4), float32), np.zeros((n, 4), float32))


def make_model(
    sizes: np.ndarray, ratios: np.ndarray, shares: np.ndarray, trust: float
) -> np.ndarray:
    """The table that kernels read, from each community's size, density over the background (r)
    and share of activity (s). Row 0 holds the mean penalty, and 1 / (K - 1) as its RATIO.

    Given that a node has an onset, each candidate pays log(1 + (r - 1) s): silence costs nothing.
    Where edges get less than full `trust`, so do sizes, or large communities would take over.
    """
    model = np.zeros((len(sizes) + 1, 4))
    _fill_model(sizes.astype(float, copy=False), ratios, shares, min(trust, 1.0), model)
    return model


@kernel
def _fill_model(
    sizes: np.ndarray, ratios: np.ndarray, shares: np.ndarray, trust: float, model: np.ndarray
) -> None:
    total, alive = 0.0, 0
    for row in range(len(sizes)):
        model[row + 1, PRIOR] = prior = math.pow(sizes[row], trust)
        total, alive = total + prior, alive + (prior > 0)
    for row in range(len(sizes)):
        model[row + 1, PRIOR] /= max(total, 1)
        model[row + 1, LOG_RATIO], model[row + 1, RATIO] = math.log(ratios[row]), ratios[row]
        model[row + 1, PENALTY] = math.log1p((ratios[row] - 1) * shares[row])
        model[0, PENALTY] += model[row + 1, PRIOR] * model[row + 1, PENALTY]
    model[0, RATIO] = 1 / max(alive - 1, 1)


@inline
def exp(x: float) -> float:
    """e^x within 4e-6 of itself, for x from -80 (where it stays) to 80, without a library call."""
    power = max(x, -80.0) * 1.4426950408889634
    whole = np.floor(power + 0.5)
    r = (power - whole) * 0.6931471805599453
    square = r * r
    series = 1 + r + square * (1 / 2 + r * (1 / 6) + square * (1 / 24 + r * (1 / 120)))
    return series * np.int64((np.int64(whole) + 1023) << 52).view(np.float64)  # type: ignore[return-value]


@inline
def support(ratio: float, probability: float, other: float) -> float32:
    """The factor for a label that a neighbour holds with this probability, over one that it holds
    with the `other`, from an event `ratio` times as likely within a community."""
    return float32((1 + (ratio - 1) * probability) / (1 + (ratio - 1) * other))


# Columns of the scratch table that `settle` works in, with a row for each row of the model.
SCORE, MASS, JUMPS = range(3)


def workspace(rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """That table, a list of the names that a node has heard, and a stamp for each name."""
    return np.zeros((rows, 3)), np.empty(rows + 1, np.int32), np.empty(rows, np.int32)


@inline
def settle(
    names: np.ndarray,
    odds: np.ndarray,
    jumps: np.ndarray,
    node: int,
    model: np.ndarray,
    onsets: float,
    heard: np.ndarray,
    count: int,
    scratch: np.ndarray,
) -> float:
    """Apply Bayes' rule to one node, and return by how much its expected moves grew.

    `heard[:count]` lists distinct names, the node's candidates among them, and the SCORE column of
    `scratch` holds their log factors; it is left zero. `onsets` is the weight of the node's onsets.
    Callers cast `node` to uint32 and `count` to int64: each other type would compile it again.
    """
    outside = 1.0
    for place in range(CANDIDATES):
        outside -= model[uint32(names[node, place]), PRIOR]
    scale = odds[node, REST] / max(outside, 1e-9) if names[node, 0] else 1.0
    unheard, penalties, top = 1.0, model[0, PENALTY], -math.inf
    for at in range(count):
        name = uint32(heard[at])
        scratch[name, MASS] = scale * model[name, PRIOR]
        scratch[name, JUMPS] = jumps[node, REST]
        scratch[name, SCORE] -= onsets * model[name, PENALTY]
        unheard -= model[name, PRIOR]
        penalties -= model[name, PRIOR] * model[name, PENALTY]
        top = max(top, scratch[name, SCORE] if model[name, PRIOR] else -math.inf)
    for place in range(CANDIDATES):
        name = uint32(names[node, place])
        scratch[name, MASS] = max(odds[node, place], TINY) if model[name, PRIOR] else 0.0
        scratch[name, JUMPS] = jumps[node, place]
    total = 0.0
    if unheard > 1e-9:
        score = -onsets * penalties / unheard
        top = max(top, score)
        total = scale * unheard * exp(score - top)
    rest, rest_jumps = total, total * jumps[node, REST]
    moved = rest_jumps
    first = second = third = uint32(0)
    best = next_best = last = 0.0
    for at in range(count):
        name = uint32(heard[at])
        mass = scratch[name, MASS] * exp(min(scratch[name, SCORE] - top, 0))
        scratch[name, SCORE], scratch[name, MASS] = 0, mass
        total += mass
        moved += mass * scratch[name, JUMPS]
        third = second if mass > next_best else name if mass > last else third
        second = first if mass > best else name if mass > next_best else second
        first = name if mass > best else first
        last = max(last, min(mass, next_best))
        next_best = max(next_best, min(mass, best))
        best = max(best, mass)
    scratch[0, SCORE] = 0
    if not first:
        names[node, 0] = names[node, 1] = names[node, 2] = 0
        return 0.0
    for at in range(count):
        name = uint32(heard[at])
        mass = scratch[name, MASS] * ((name != first) & (name != second) & (name != third))
        rest += mass
        rest_jumps += mass * scratch[name, JUMPS]
    share = 1 / total
    moved *= share
    for place, kept, mass in ((0, first, best), (1, second, next_best), (2, third, last)):
        names[node, place], odds[node, place] = kept, mass * share
        jumps[node, place] = scratch[kept, JUMPS] - moved
    odds[node, REST] = max(rest * share, TINY)
    jumps[node, REST] = rest_jumps / rest - moved if rest > 0 else 0.0
    return moved
