"""From transition counts to the chains behind them, and from chains to the weight of a count.

A pair's history comes down to four *counts*: its onsets (an edge in the first snapshot is one),
its persistences, whether it had an edge in the first snapshot, and whether it has one now. Pairs
that never met have none, and enter through three *totals* per community: its members, their ages
in snapshots, and their onsets.
"""

from typing import NamedTuple

import numpy as np

from shoal.algorithms.temporal.chains import Chains

ONSETS, PERSISTENCES, FIRST, LIVE = range(4)
MEMBERS, AGES, DEGREES = range(3)

# Row c: what one more of count c adds to [first: off, on; 0 to 0, 0 to 1; 1 to 0, 1 to 1].
_EFFECTS = np.array(
    [[0, 0, -2, 1, 1, 0], [0, 0, -1, 0, 0, 1], [-1, 1, 1, -1, 0, 0], [0, 0, 1, 0, -1, 0]], float
)


class Summary(NamedTuple):
    """All that the likelihood of a partition depends on."""

    counts: np.ndarray
    """Summed over the pairs inside communities (row 0) and between them (row 1)."""
    totals: np.ndarray
    """A row per community."""

    def transitions(self, corrected: bool) -> np.ndarray:
        """Pooled transition counts, laid out as `Chains.table`.

        A pair counts as theta_i theta_j pairs of the mean age. The factor theta is a node's
        onsets over the mean if `corrected`, and otherwise its age over the mean.
        """
        nodes, age, mass = means(self.totals, corrected)
        squares = (self.totals[:, DEGREES if corrected else AGES] / mass) ** 2
        inside = np.sum(squares * (1 - 1 / np.maximum(self.totals[:, MEMBERS], 1)))
        pairs = np.array([inside, nodes**2 - squares.sum()]) / 2
        return unfold(self.counts, age, pairs)

    def log_likelihood(self, chains: Chains, corrected: bool) -> float:
        """The log of the chance of the edges and of the labels, up to a constant."""
        sizes = self.totals[self.totals[:, MEMBERS] > 0, MEMBERS]
        labels = np.sum(sizes * np.log(sizes / sizes.sum()))
        return float(np.sum(self.transitions(corrected) * chains.logs()) + labels)


def means(totals: np.ndarray, corrected: bool) -> tuple[float, float, float]:
    """The number of nodes, their mean age, and the mean of what their factors stand for."""
    nodes, ages, degrees = totals.sum(axis=0).tolist()
    age = max(ages / (nodes or 1), 1)
    return nodes, age, (degrees / (nodes or 1) or 1) if corrected else age


def unfold(counts: np.ndarray, age: float | np.ndarray, pairs: float | np.ndarray) -> np.ndarray:
    """For each row of counts, summed over `pairs` pairs of that `age`, its 3 x 2 transitions."""
    table = np.einsum("pc,ce->pe", counts, _EFFECTS)
    table[:, 0] += pairs
    table[:, 2] += pairs * (age - 1)
    return np.maximum(table, 0).reshape(-1, 3, 2)


def estimate(transitions: np.ndarray) -> Chains:
    """The chains behind pooled transition counts.

    One imagined event, at the rate of all pairs together, keeps each logarithm finite. mu and nu
    take their level from the first snapshot but their contrast from all: the first labels were
    fitted to that snapshot, whose own contrast would hold them in place.
    """
    hits, trials = transitions[:, :, 1].copy(), transitions.sum(axis=2)
    first = (hits[:, 0].sum() + 0.5) / (trials[:, 0].sum() + 1)
    hits[:, 0], trials[:, 0] = hits.sum(axis=1), trials.sum(axis=1)
    density = (hits[:, 0].sum() + 0.5) / (trials[:, 0].sum() + 1)
    common = (hits.sum(axis=0) + (0.5, density, 0.5)) / (trials.sum(axis=0) + 1)
    imagined = 1 / np.maximum(np.minimum(common, 1 - common), 1e-300)
    chances = (hits + imagined * common) / (trials + imagined)
    on, off = chances[:, 0] * first * (1 - density), (1 - chances[:, 0]) * (1 - first) * density
    chances[:, 0] = on / np.maximum(on + off, 1e-300)
    return Chains(*chances.T.ravel().tolist())


def evidence(chains: Chains, age: float | np.ndarray) -> tuple[np.ndarray, float | np.ndarray]:
    """What each count adds to a pair's M, and the M of a pair of this age that never met."""
    ratios = chains.log_ratios().ravel()
    return _EFFECTS @ ratios, ratios[0] + (age - 1) * ratios[2]


def spectral_weights(chains: Chains) -> tuple[float, float]:
    """alpha and beta of (6.17), clipped at 0: the weights of an onset and of a persistence."""
    weights = np.maximum(evidence(chains, 1)[0], 0)
    return float(weights[ONSETS]), float(weights[PERSISTENCES])
