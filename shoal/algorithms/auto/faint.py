"""Structure too faint for greedy moves to find, or for a plain description to pay for."""

import math
from collections.abc import Iterator

import numpy as np

from shoal.algorithms.auto.blocks import Blocks
from shoal.algorithms.auto.evidence import Evidence
from shoal.algorithms.auto.propagation import propagate
from shoal.algorithms.static.eigen import leading
from shoal.algorithms.static.kmeans import kmeans
from shoal.algorithms.static.spectral import scaled, unit_rows

# The most communities sought this way; K stops rising after this many steps without gain.
MOST_COMMUNITIES, PATIENCE = 13, 2
SWEEPS = 8
# A description pays in full for labels that are in doubt. With -log(belief) refunded for each, it
# estimates the marginal likelihood, which in noise is near 0; with this share, noise stays below.
SAFE_REFUND = 0.5


def faint_structure(evidence: Evidence, seed: int) -> Blocks | None:
    """The best polished spectral clustering, if it is more than chance would give."""
    if evidence.n <= 2 * MOST_COMMUNITIES or evidence.total <= evidence.n * evidence.typical:
        return None
    masses = evidence.degrees + evidence.degrees.mean()
    best, most = None, 0.0
    for weights, trivial in _weightings(evidence):
        matrix = scaled(evidence.graph(weights), masses)
        vectors = leading(matrix, MOST_COMMUNITIES, seed=seed, tolerance=0.1, products=60).vectors
        merits: list[float] = []
        for k in range(2, MOST_COMMUNITIES + 1):
            labels = kmeans(unit_rows(vectors[:, : k - 1 + trivial]), k, seed, restarts=3)
            blocks, beliefs = propagate(evidence, labels, SWEEPS, even=True)
            refund = -float(np.log(beliefs.odds[:, 0]).sum())
            saving = blocks.gain - evidence.n * math.log(k) - k * math.log(evidence.n)
            merits.append(saving + refund)
            if merits[-1] > most and saving + SAFE_REFUND * refund > 0 and blocks.assortative:
                best, most = blocks, merits[-1]
            if len(merits) - np.argmax(merits) > PATIENCE:
                break
    return best


def _weightings(evidence: Evidence) -> Iterator[tuple[np.ndarray, bool]]:
    """Onsets; then, where durations differ, time in contact and duration against the mean (signed).
    Each comes with whether its first eigenvector is the trivial one."""
    yield evidence.weights, True
    if (longer := evidence.longer()).any():
        yield evidence.weights * (longer + 0.5), True
        yield evidence.weights * (longer - longer.mean()), False
