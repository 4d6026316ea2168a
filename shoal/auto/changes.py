"""Whether a split or a merge is a change in the network, and when it was."""

import numpy as np
from scipy.special import xlogy

from shoal.auto.constants import C
from shoal.auto.description import Blocks, summed
from shoal.auto.frozen import AGES, FAR, Frozen, age_bins


def change_point(
    frozen: Frozen, parts: np.ndarray, wholes: np.ndarray, memory: float
) -> tuple[np.ndarray, np.ndarray]:
    """The nats by which each whole's odds of a tie across its parts have lately risen by more than
    `C.change` times, or with a minus fallen; and the likeliest age of that change. It is sought in
    the later half of the memory: older ties are only those that have lasted."""
    bins = int(age_bins(np.array(memory / 2)))
    entries, own = frozen.entries, parts[frozen.owners()]
    other = np.append(parts, -1)[np.maximum(entries["other"], -1)]
    counted = (own >= 0) & (other >= 0) & (wholes[own] == wholes[other])
    cells, shape = ((2 * own + (own != other)) * AGES)[counted], (len(wholes), 2, AGES)
    began, last = (
        np.bincount(cells + entries[date][counted], minlength=np.prod(shape)).reshape(shape) / 2
        for date in ("began", "last")
    )
    earlier = began.sum(axis=2, keepdims=True) - began.cumsum(axis=2)[..., :bins]
    (before, were_two), (after, are_two) = (
        _by_whole(counts, wholes) for counts in (earlier, last.cumsum(axis=2)[..., :bins])
    )
    odds = (before[:, 1] + 0.5) / (before[:, 0] + 0.5)
    now = (after[:, 1] + 1e-9) / (after[:, 0] + 1e-9)
    allowed = np.clip(now, odds / C.change, odds * C.change)
    nats = xlogy(after[:, 1], now / allowed) - after.sum(axis=1) * np.log((1 + now) / (1 + allowed))
    nats *= np.minimum(before.sum(axis=1) / np.maximum(after.sum(axis=1), 1), 1)
    nats *= C.change * were_two >= are_two  # Parts that had no ties had none across, either.
    best = np.arange(len(nats)), nats.argmax(axis=1)
    return (np.sign(now - odds) * nats)[best], FAR[best[1]]


def _by_whole(counts: np.ndarray, wholes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The parts' ties, inside and across, summed by whole; and the chance that two of those are
    of different parts."""
    sums = summed(counts.reshape(len(wholes), -1), wholes).reshape(-1, *counts.shape[1:])
    alike = summed(counts.sum(axis=1) ** 2, wholes) / np.maximum(sums.sum(axis=1) ** 2, 1e-9)
    return sums, 1 - alike


def mingling(lately: Blocks, overall: Blocks, wholes: np.ndarray) -> np.ndarray:
    """For each whole, whether most others have fewer ties inside than usual too, as at a break."""
    ties = lately.ties
    open_ties = ties * (lately.inside_shares() < C.mingle * overall.inside_shares())
    return (
        2 * (open_ties.sum() - summed(open_ties, wholes)) > ties.sum() - summed(ties, wholes) + 1e-6
    )
