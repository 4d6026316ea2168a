"""A review: some communities' frozen ties in, splits and merges out. It changes nothing."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from shoal.algorithms.arrays import ranks
from shoal.auto.changes import judged
from shoal.auto.constants import C
from shoal.auto.description import Blocks
from shoal.auto.dividing import (
    Division,
    certain,
    compacted,
    divide,
    members,
    refunds_of,
    regrouped,
    scopes_of,
    within,
)
from shoal.auto.frozen import Frozen
from shoal.auto.job import Change, Findings, Job
from shoal.auto.merging import Doubts, links_of, merged
from shoal.auto.shards import Shard
from shoal.auto.sums import TIES


def review(shard: Shard, job: Job) -> Findings:
    freeze = partial(job.reader.reviewed_ties, shard, job.members, job.first)
    own, other = (C.recent, np.inf) if job.recent else (np.inf, C.recent)
    frozen, others, labels = freeze(own), cache(partial(freeze, other)), job.beliefs["label"].copy()
    blocks = Blocks.of(frozen, labels, job.kind, outsiders=job.kind.share < 1)
    if job.recent:
        circles = _recent_circles(job, frozen, labels)
    else:
        circles = divide(
            frozen, labels, job.kind, job.pull, job.keen, job.seed, job.circles, job.futile
        )
    finer, work, count = circles.beliefs, len(frozen.entries) + circles.work, len(blocks.scopes)
    splits, merges, after, families = None, None, blocks, np.zeros(count, int)
    homes, contrasts = scopes_of(finer["label"], labels), np.ones((count, 2))
    if circles.saved.any():
        fine = blocks.relabelled(members(finer), np.zeros(len(homes), int))
        contrasts = fine.contrasts(homes)
        if not job.fixed:
            splits, after = _splits(job, others, blocks, fine, finer, homes)
    if splits is not None:  # One that splits is a family of its own, and merges with no other.
        families = np.where(splits.evidence > 0, np.arange(count) + 1, 0)
    if not job.fixed:
        doubts = Doubts.of(job.beliefs)
        fewer, groups = merged(
            blocks, families, doubts, C.margin, tried=job.parents, members=np.bincount(labels)
        )
        if fewer is not blocks:
            merges = judged(job, others, blocks, fewer, groups, doubts.within(groups), -1)
    return Findings(
        inside=np.where(blocks.ties > 0, blocks.inside_shares(), np.nan),
        splits=splits,
        merges=merges,
        marks=(blocks if splits is None else after).mark_sample(),
        circles=finer["label"].copy(),
        sureness=finer["sure"].copy(),
        counts=np.bincount(homes, minlength=count),
        contrasts=contrasts,
        degrees=np.diff(frozen.starts),
        fellows=_fellows(job, frozen, labels),
        work=work,
        suspects=_suspects(job, blocks),
    )


def _recent_circles(job: Job, frozen: Frozen, labels: np.ndarray) -> Division:
    """A community that is made of small circles would split between them, so it needs no search."""
    if job.circles is None:
        return divide(frozen, labels, job.kind, job.pull, job.keen, job.seed)
    large = 2 * np.bincount(job.circles + 1)[job.circles + 1] > np.bincount(labels)[labels]
    sought = np.bincount(labels, large | (job.circles < 0), len(job.keen)) > 0
    found = Division(certain(labels), np.zeros(len(sought)))
    if sought.any():
        frozen = frozen.only(np.repeat(sought[labels], np.diff(frozen.starts)))
        found = divide(frozen, labels, job.kind, job.pull, job.keen, job.seed)
    known = ~sought[labels]
    found.beliefs[known] = certain(job.circles[known] + found.beliefs["label"].max() + 1)
    return Division(compacted(found.beliefs), np.where(sought, found.saved, np.inf), found.work)


def _fellows(job: Job, frozen: Frozen, labels: np.ndarray) -> np.ndarray | None:
    """Each member's recent ties in its community, and in its circle so far."""
    if job.circles is None or not job.recent:
        return None
    return np.array([np.diff(within(frozen, each).starts) for each in (labels, job.circles)])


def _splits(
    job: Job,
    others: Callable[[], Frozen],
    blocks: Blocks,
    fine: Blocks,
    circles: np.ndarray,
    families: np.ndarray,
) -> tuple[Change | None, Blocks]:
    """Parts that stand out within a community are communities if they stand as far apart as any.
    `fine` is their labelling, and `families` has the community of each."""
    fine, groups = merged(fine, families, Doubts.of(circles))
    wholes = scopes_of(groups, families)
    # A part that cannot stand alone, as of hubs, stays with the largest.
    order = np.argsort(fine.sizes, kind="stable")
    largest = scopes_of(wholes[order], order)[wholes]
    if not (sound := fine.sound(fine.sizes[largest])).all():
        kept = ranks(np.where(sound, np.arange(len(wholes)), largest))
        fine, groups, wholes = fine.joined(kept), kept[groups], scopes_of(kept, wholes)
    if len(wholes) == len(blocks.scopes):
        return None, blocks
    refunds = refunds_of(
        regrouped(circles, groups), blocks.labels, fine.naming(wholes, len(blocks.scopes))
    )
    change = judged(job, others, fine, fine.joined(wholes), wholes, refunds, 1)
    return change and change._replace(parts=groups[circles["label"]]), fine


def _suspects(job: Job, blocks: Blocks) -> np.ndarray:
    """The outsiders that have a fair part of as many ties as a member would."""
    count = len(blocks.scopes)
    if job.fixed or job.kind.share >= 1:
        return np.full(count, -1)
    volumes = 2 * blocks.ties
    outside = job.outside * volumes.sum() / job.kind.share
    partners, cuts = links_of(blocks, np.arange(count), outside)
    partners = np.maximum(-2 - partners, -1)
    rate = cuts[:, TIES] / np.maximum(outside[partners], 1e-9)
    return np.where(rate * C.change * volumes > 2 * blocks.inside[:, TIES], partners, -1)
