"""Which communities of a new partition continue which of the old."""

from typing import NamedTuple

import numpy as np


class Lineage(NamedTuple):
    """Links between old and new community numbers; -1 where there is none."""

    continues: np.ndarray
    """For each new community, the old one whose id it keeps."""
    origin: np.ndarray
    """For each new community, the old one that gave at least half of its members."""
    destination: np.ndarray
    """For each old community, the new one that took at least half of its members."""

    def heirs(self) -> np.ndarray:
        """For each old community, the new one that keeps its id, or else its destination."""
        heirs, kept = self.destination.astype(np.int32), np.flatnonzero(self.continues >= 0)
        heirs[self.continues[kept]] = kept
        return heirs


def trace(
    old: np.ndarray,
    new: np.ndarray,
    old_count: int,
    new_count: int,
    sizes: np.ndarray | None = None,
) -> Lineage:
    """Match two labellings of the same items, largest overlaps first. Nothing is K x K.

    So the larger part of a split or a merge keeps the id. An item may stand for `sizes` nodes.
    """
    both, sizes = (old >= 0) & (new >= 0), np.ones(len(old)) if sizes is None else sizes
    cells, inverse = np.unique(old[both] * np.int64(new_count) + new[both], return_inverse=True)
    overlap = np.bincount(inverse, sizes[both], len(cells))
    order = np.argsort(-overlap, kind="stable")
    olds, news = np.divmod(cells[order], max(new_count, 1))
    overlap = overlap[order]

    continues, taken = np.full(new_count, -1), np.zeros(old_count, bool)
    largest = np.zeros(len(cells), bool)
    for side, count in ((olds, old_count), (news, new_count)):
        firsts = np.full(count, len(cells))
        np.minimum.at(firsts, side, np.arange(len(cells)))
        largest[firsts[firsts < len(cells)]] = True
    for was, now in zip(olds[largest].tolist(), news[largest].tolist(), strict=True):
        if continues[now] < 0 and not taken[was]:
            continues[now], taken[was] = was, True

    origin, destination = np.full(new_count, -1), np.full(old_count, -1)
    gave = overlap >= np.bincount(new[new >= 0], sizes[new >= 0], new_count)[news] / 2
    origin[news[gave][::-1]] = olds[gave][::-1]
    took = overlap >= np.bincount(olds, overlap, old_count)[olds] / 2
    destination[olds[took][::-1]] = news[took][::-1]
    return Lineage(continues, origin, destination)
