"""Whether a split or a merge is to be made, and whether it is a change or a revision."""

from collections.abc import Callable

import numpy as np
from scipy.special import xlogy

from shoal.algorithms.jit import kernel
from shoal.auto.constants import C
from shoal.auto.description import Blocks, summed
from shoal.auto.frozen import AGES, FAR, Frozen, age_bins
from shoal.auto.job import Change, Job
from shoal.auto.sums import TIES


def judged(
    job: Job,
    others: Callable[[], Frozen],
    fine: Blocks,
    coarse: Blocks,
    wholes: np.ndarray,
    refunds: np.ndarray,
    sign: int,
) -> Change | None:
    """Weigh the parts against their wholes; `sign` is 1 to favour the parts, and -1 the wholes.
    `others` gives all the ties if the job has the recent ones, and the other way round."""
    saved = sign * (fine.saved_over(coarse, wholes) + refunds)
    saved[np.bincount(wholes) < 2] = 0
    # Where most communities have circles, one does not change level merely because it is large.
    # It takes a change to part siblings, and that is left to a review of all their ties.
    siblings = np.zeros(len(saved), bool)
    if sign > 0 and job.circles is not None and np.mean(job.circles >= 0) > 0.5:
        siblings = fine.siblings(coarse, wholes)
    saved[siblings & job.recent] = 0
    if not (saved > C.margin).any():
        return None
    evidence, ages = saved.copy(), np.zeros(len(saved))
    if job.grown or not job.young:
        evidence, ages = _in_time(job, others(), fine, coarse, wholes, saved, refunds, sign)
    largest = np.zeros(len(saved))
    np.maximum.at(largest, wholes, fine.ties)
    moved = 2 * (summed(fine.ties, wholes) - largest)
    least = C.margin * job.model.chain.loyalty + job.price * moved * (ages == 0)
    evidence[(evidence <= least) | (saved <= least) | (siblings & (ages == 0))] = 0
    if not evidence.any():
        return None
    return Change(
        wholes, evidence, ages, (fine if sign > 0 else fine.joined(wholes)).inside_shares()
    )


def _in_time(
    job: Job,
    others: Frozen,
    fine: Blocks,
    coarse: Blocks,
    wholes: np.ndarray,
    saved: np.ndarray,
    refunds: np.ndarray,
    sign: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Each whole's evidence, and the age of its change or 0. Where the ties between its parts have
    changed, the recent ones decide. Elsewhere all do."""
    other = Blocks.of(others, fine.labels, fine.kind, fine.scopes)
    also = sign * (other.saved_over(other.joined(wholes), wholes) + refunds)
    recent, every = (fine, other) if job.recent else (other, fine)
    lately, overall = (saved, also) if job.recent else (also, saved)
    # In a bursty stream, some stretch of a long past always looks unlike the rest.
    past = max(job.model.chain.memory / job.model.chain.inertia**4, 2 * C.recent)
    rise, ages = _change_point(every.frozen, fine.labels, wholes, past)
    # Bursts may explain fewer ties across, but not that there are none.
    across = coarse.inside[:, TIES] > summed(fine.inside[:, TIES], wholes)
    rise *= -sign * job.grown / job.model.chain.inertia**across
    # Recent ties are too few to pay for labels, but they must not speak against the past.
    belied = lately + (sign > 0) * fine.naming(wholes, len(saved)) < -C.margin
    news = rise > C.margin
    evidence = np.where(news, np.maximum(lately, overall), overall * ~belied * (rise >= -C.margin))
    return evidence * (~news | ~_mingling(recent, every, wholes)), ages * news


def _change_point(
    frozen: Frozen, parts: np.ndarray, wholes: np.ndarray, memory: float
) -> tuple[np.ndarray, np.ndarray]:
    """The nats by which each whole's odds of a tie across its parts have lately risen by more than
    `C.change` times, or with a minus fallen; and the likeliest age of that change. It is sought in
    the later half of the memory: older ties are only those that have lasted."""
    bins = int(age_bins(np.array(memory / 2)))
    began, last = counts = np.zeros((2, len(wholes), 2, AGES))
    _count_dates(*frozen, parts, wholes.astype(int, copy=False), counts)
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


def _mingling(lately: Blocks, overall: Blocks, wholes: np.ndarray) -> np.ndarray:
    """For each whole, whether most others have fewer ties inside than usual too, as at a break."""
    ties = lately.ties
    open_ties = ties * (lately.inside_shares() < C.mingle * overall.inside_shares())
    return (
        2 * (open_ties.sum() - summed(open_ties, wholes)) > ties.sum() - summed(ties, wholes) + 1e-6
    )


@kernel
def _count_dates(
    starts: np.ndarray,
    entries: np.ndarray,
    parts: np.ndarray,
    wholes: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Count each part's ties, inside and across its whole, by their first and last contacts."""
    for node, own in enumerate(parts):
        for entry in entries[starts[node] : starts[node + (own >= 0)]]:
            other = parts[entry.other] if entry.other >= 0 else -1
            if other >= 0 and wholes[other] == wholes[own]:
                counts[0, own, int(own != other), entry.began] += 0.5
                counts[1, own, int(own != other), entry.last] += 0.5
