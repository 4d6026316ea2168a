"""A review: some communities' frozen ties in, splits and merges out. It changes nothing."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shoal.auto.changes import change_point, mingling
from shoal.auto.constants import C
from shoal.auto.description import Blocks, Kind, summed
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
from shoal.auto.merging import links_of, merged, refunds_within
from shoal.auto.model import Model
from shoal.auto.posterior import infer
from shoal.auto.sums import TIES


class Job(NamedTuple):
    """What a review is given."""

    freeze: Callable[[bool], Frozen]
    """The members' ties: the recent ones, or all."""
    beliefs: np.ndarray
    """The members' beliefs, with their communities numbered from 0."""
    circles: np.ndarray | None
    """Their circles so far."""
    recent: bool
    """Whether to search the recent ties, or all."""
    grown: bool
    """Whether there is a past to have changed from."""
    fixed: bool
    """Whether k is given, so that only circles are sought."""
    keen: np.ndarray
    """The communities in which faint structure is sought too."""
    kind: Kind
    share: float
    """The members' share of all activity."""
    outside: np.ndarray
    """Every community's share, by its own number."""
    pull: np.ndarray
    model: Model
    seed: int


class Change(NamedTuple):
    """Communities that divide or join. The last two arrays have an item for each whole."""

    parts: np.ndarray
    """Each node's part."""
    wholes: np.ndarray
    """Each part's whole."""
    evidence: np.ndarray
    """The nats in favour, or 0 for a whole that is to stay as it is."""
    ages: np.ndarray
    """The rounds since the network changed, or 0 if only the estimate did."""


class Findings(NamedTuple):
    blocks: Blocks
    """The communities as they were."""
    splits: Change | None
    merges: Change | None
    after: Blocks
    """The communities if every split is made."""
    circles: np.ndarray
    """The members' beliefs at the finer level."""
    work: int
    """About how many entries it read."""
    suspects: np.ndarray
    """For each community, an outsider that it may merge with, or -1."""


def review(job: Job) -> Findings:
    frozen, labels = job.freeze(job.recent), job.beliefs["label"].copy()
    blocks = Blocks.of(frozen, labels, job.kind._replace(share=job.share), outsiders=job.share < 1)
    if job.recent:
        circles = _recent_circles(job, frozen, labels)
    else:
        circles = divide(frozen, labels, job.kind, job.pull, job.keen, job.seed, known=job.circles)
    finer = circles.beliefs
    if circles.saved.any() and not job.recent:
        finer = _dated(job, frozen, finer)
    splits, after = None, blocks
    work = len(frozen.entries) + circles.work
    if job.fixed:
        return Findings(blocks, None, None, blocks, finer, work, np.full(len(job.keen), -1))
    if circles.saved.any():
        splits, after = _splits(job, blocks, circles.beliefs)
    merges = None
    count = len(blocks.scopes)
    families = np.zeros(count, int)
    if splits is not None:
        families = np.where(splits.evidence > 0, np.arange(count) + 1, 0)
    fewer, groups = merged(blocks, families, job.beliefs, C.margin)
    if fewer is not blocks:
        refunds = refunds_within(job.beliefs, groups)
        merges = _judged(job, blocks, fewer, groups, refunds, -1)
    return Findings(blocks, splits, merges, after, finer, work, _suspects(job, blocks))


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


def _dated(job: Job, frozen: Frozen, circles: np.ndarray) -> np.ndarray:
    """The members' beliefs at the finer level, once the dates of their ties count."""
    scopes, circles = job.beliefs["label"], circles.copy()
    blocks = Blocks.of(
        within(frozen, scopes), members(circles), job.kind, scopes_of(circles["label"], scopes)
    )
    model = job.model._replace(
        rates=blocks.model().rates,
        lifts=blocks.lifts(),
        chain=job.model.chain._replace(loyalty=1.0),
    )
    circles["settled"] = 0
    found = np.empty_like(circles)
    infer(blocks.frozen, np.arange(frozen.n, dtype=np.int32), circles, model, found)
    return found


def _splits(job: Job, blocks: Blocks, circles: np.ndarray) -> tuple[Change | None, Blocks]:
    """Parts that stand out within a community are communities if they stand as far apart as any."""
    fine = blocks.relabelled(members(circles), np.zeros(circles["label"].max() + 1, int))
    families = scopes_of(circles["label"], blocks.labels)
    fine, groups = merged(fine, families, circles)
    wholes = scopes_of(groups, families)
    if len(wholes) == len(blocks.scopes):
        return None, blocks
    refunds = refunds_of(
        regrouped(circles, groups), blocks.labels, fine.naming(wholes, len(blocks.scopes))
    )
    change = _judged(job, fine, fine.joined(wholes), wholes, refunds, 1)
    # A part that cannot stand alone, as of hubs, stays with the largest.
    order, kept = np.argsort(fine.sizes, kind="stable"), np.arange(len(wholes))
    largest = scopes_of(wholes[order], order)
    kept = np.where(fine.sound(fine.sizes[largest[wholes]]), kept, largest[wholes])
    return change and change._replace(parts=kept[groups[circles["label"]]]), fine


def _judged(
    job: Job, fine: Blocks, coarse: Blocks, wholes: np.ndarray, refunds: np.ndarray, sign: int
) -> Change | None:
    """Weigh the parts against their wholes; `sign` is 1 to favour the parts, and -1 the wholes.

    Where the ties between parts have changed, the recent ones decide. Elsewhere all do.
    """
    saved = sign * (fine.saved_over(coarse, wholes) + refunds)
    saved[np.bincount(wholes) < 2] = 0
    if not (saved > C.margin).any():
        return None
    other = Blocks.of(job.freeze(not job.recent), fine.labels, fine.kind, fine.scopes)
    also = sign * (other.saved_over(other.joined(wholes), wholes) + refunds)
    everything = (other if job.recent else fine).frozen
    # In a bursty stream, some stretch of a long past always looks unlike the rest.
    past = max(job.model.chain.memory / job.model.chain.inertia**4, 2 * C.recent)
    rise, ages = change_point(everything, fine.labels, wholes, past)
    # Bursts may explain fewer ties across, but not that there are none.
    across = coarse.inside[:, TIES] > summed(fine.inside[:, TIES], wholes)
    rise *= -sign * job.grown / job.model.chain.inertia**across
    lately, overall = (saved, also) if job.recent else (also, saved)
    # Recent ties are too few to pay for labels, but they must not speak against the past.
    belied = lately + (sign > 0) * fine.naming(wholes, len(saved)) < -C.margin
    news = rise > C.margin
    evidence = np.where(news, np.maximum(lately, overall), overall * ~belied * (rise >= -C.margin))
    evidence *= ~news | ~mingling(*((fine, other) if job.recent else (other, fine)), wholes)
    least = C.margin * job.model.chain.loyalty
    evidence[(evidence <= least) | (saved <= least)] = 0
    return Change(fine.labels, wholes, evidence, ages * news) if evidence.any() else None


def _suspects(job: Job, blocks: Blocks) -> np.ndarray:
    """The outsiders that have a fair part of as many ties as a member would."""
    count = len(blocks.scopes)
    if job.share >= 1:
        return np.full(count, -1)
    volumes = 2 * blocks.ties
    outside = job.outside * volumes.sum() / job.share
    partners, cuts = links_of(blocks, np.arange(count), outside)
    partners = np.maximum(-2 - partners, -1)
    rate = cuts[:, TIES] / np.maximum(outside[partners], 1e-9)
    return np.where(rate * C.change * volumes > 2 * blocks.inside[:, TIES], partners, -1)
