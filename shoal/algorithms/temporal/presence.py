"""When a node was away: in the silences that are too long to be chance."""

import numpy as np
from scipy.special import pdtr

# Of the silences that are taken for absences, about this share or less are chance.
FALSE_DISCOVERIES = 0.1
# So few onsets say nothing of a node's own rate. It is judged by that of the median node.
FEW_ONSETS = 3


def presence(degrees: np.ndarray, onsets: np.ndarray) -> np.ndarray:
    """A mask of (snapshot, node), from each one's edges and those that were not there before.

    Were a node there throughout, its d onsets would fall among the snapshots as everyone's do, and
    would all miss a stretch that holds a share s of those with chance (1 - s)^d. Each pause is
    judged so. The silences before a node's first edge and after its last are judged as one.
    """
    steps, active, counts = len(degrees), degrees > 0, onsets.sum(axis=0)
    reached = np.append(0, np.cumsum(onsets.sum(axis=1))) / counts.sum()
    time = np.arange(steps)[:, None]
    # The silence that holds a snapshot runs from `start` to just before `stop`.
    start = np.maximum.accumulate(np.where(active, time + 1, 0))
    stop = np.minimum.accumulate(np.where(active, time, steps)[::-1])[::-1]
    first, last = stop[0], start[-1]
    span = (reached[last] - reached[first]).clip(0, 1)
    # A span may touch either end of the sequence or, touching neither, begin at any onset.
    ways = np.where((first == 0) | (last == steps), 2 * span, counts)
    own = ways * span ** np.maximum(counts - 1, 0)
    outer = np.where(counts > FEW_ONSETS, own, pdtr(counts, np.median(counts)))
    inner = (1 - reached[stop] + reached[start]).clip(0, 1) ** counts
    between = (first <= time) & (time < last)
    pauses = inner[between & (start == time)]
    away = np.where(between, inner <= _cut(pauses, degrees.size), outer <= _cut(outer, len(outer)))
    return active | ~away


def _cut(chances: np.ndarray, tests: int) -> float:
    """The largest chance that counts as a discovery, by Benjamini and Hochberg's rule, or -1."""
    ordered = np.sort(chances)
    bounds = FALSE_DISCOVERIES * np.arange(1, len(ordered) + 1) / tests
    return float(ordered[ordered <= bounds].max(initial=-1))
