"""A review: the births, merges and splits that the latest stretch of edges shows by itself.

History would take as long to admit a change as it took to build, so these tests do not use it.
"""

import math
from functools import partial

import numpy as np

from shoal.algorithms.auto.bisection import split
from shoal.algorithms.auto.blocks import Blocks
from shoal.algorithms.auto.links import links_of
from shoal.algorithms.connectivity import components
from shoal.algorithms.graph import from_edges
from shoal.algorithms.static.modularity import louvain
from shoal.algorithms.threads import together

# Two communities merge when the density between them is surely (by this many standard errors)
# more than this share of the density inside, and may well be within this log ratio of it.
SURELY, MERGED_SHARE, ALIKE = 2.5, 0.55, 0.05
# They stay apart if their edges' durations say so by this many nats a pair.
DURATION_NATS = 0.05


def born(blocks: Blocks, newcomers: np.ndarray, margin: float) -> np.ndarray | None:
    """Labels with new numbers for groups of newcomers that keep to themselves, if any do."""
    evidence = blocks.evidence
    if not newcomers.any():
        return None
    among = evidence.within(newcomers.astype(np.int32), np.array([False, True]))
    if not (among.degrees > evidence.degrees[among.slots] / 2).any():
        return None
    count = len(blocks.parts.sizes)
    labels = blocks.labels.copy()
    labels[among.slots] = count + louvain(
        among.graph(), resolution=among.total / evidence.total, rounds=1
    )
    trial = Blocks(evidence, labels)
    closed = (trial.parts.inside > trial.parts.volumes / 4) & (trial.worth() > margin)
    labels = np.where(closed[labels], labels, blocks.labels)
    return labels if Blocks(evidence, labels).saving > blocks.saving + margin else None


def merged(blocks: Blocks, count: int, span_support: np.ndarray) -> np.ndarray | None:
    """For each number, the lowest of those that it now mixes freely with; None if none do.

    The labels must be older than the edges: labels fitted to them would show a difference.
    Numbers from `count` on stand for no community.
    """
    links = links_of(blocks, span_support)
    a, b = blocks.parts.take(links.first), blocks.parts.take(links.second)
    inside = a.inside + b.inside + 1e-9
    share = np.log(
        links.weights * (a.exposure + b.exposure + 1e-9) / (inside * a.volumes * b.volumes)
    )
    error = np.sqrt(blocks.dispersion * (1 / links.weights + 1 / inside))
    mixed = share - SURELY * error > math.log(MERGED_SHARE)
    mixed &= np.abs(share) < ALIKE + SURELY * error
    mixed &= links.second < count
    mixed &= links.lasting > -DURATION_NATS * links.weights / blocks.typical
    if not mixed.any():
        return None
    groups = components(from_edges(count, links.first[mixed], links.second[mixed]))
    lowest = np.unique(groups, return_index=True)[1].astype(np.int32)
    return lowest[groups]


def reviewed(
    blocks: Blocks,
    earlier: Blocks,
    newcomers: np.ndarray,
    span_support: np.ndarray,
    tried: np.ndarray,
    margin: float,
    seed: int,
) -> np.ndarray | None:
    """Labels after the first kind of change that shows, or None. Numbers keep their meaning.

    Communities in the mask `tried` are probed for a split first. A new one must save `margin` nats.
    `earlier` has the labels from before the evidence.
    """
    if (labels := born(blocks, newcomers, margin)) is not None:
        return labels
    joined, parted = together(
        partial(merged, earlier, len(blocks.parts.sizes), span_support),
        partial(split, blocks, tried, margin, seed),
        len(blocks.evidence.keys),
    )
    if joined is not None:
        return joined[blocks.labels]
    if parted is None or tried.all():
        return parted
    wider = split(blocks, np.ones_like(tried), margin, seed)  # Where one was two, others may be.
    return parted if wider is None or wider.max() < parted.max() else wider
