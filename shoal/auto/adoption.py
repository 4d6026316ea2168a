"""What comes of a review: the communities' records, and its splits, merges and circles."""

import numpy as np

from shoal.algorithms.arrays import groups
from shoal.auto import schedule
from shoal.auto.constants import C
from shoal.auto.drift import GATHERING
from shoal.auto.engine import Engine
from shoal.auto.job import Change, Findings, Job
from shoal.auto.seating import strays
from shoal.state.index import NO_SLOTS


def adopt(engine: Engine, lot: np.ndarray, job: Job, found: Findings) -> np.ndarray:
    """Act on the review of a lot. Returns the members of the communities that it changed."""
    found, members, homes = _dated(engine, lot, found), job.members, job.beliefs["label"].copy()
    unread = engine.labels.communities["patience"][lot] == 0
    _note(engine, lot, job, found)
    changed = np.zeros(len(lot), bool)
    if found.splits is not None:
        changed |= _split(engine, members, homes, found.splits)
    if (merges := _outlasting(engine, lot, found.merges, job.recent)) is not None:
        changed |= _merge(engine, lot, merges)
    if found.fellows is not None:
        astray = strays(engine.labels.communities.take(lot[homes]), found.fellows)
        engine.context.levels.unseat(members[astray])
    # Recent ties give a community its first circles, until all its ties have been read.
    if (redrawn := ~changed & (unread | (not job.recent))).any():
        rows = redrawn[homes]
        engine.labels.set_circles(members[rows], found.circles[rows], found.sureness[rows])
        for name, values in zip(("circle", "closeness"), found.contrasts.T, strict=True):
            engine.labels.communities[name][lot[redrawn]] = values[redrawn]
    return members[changed[homes]] if changed.any() else NO_SLOTS


def _dated(engine: Engine, lot: np.ndarray, found: Findings) -> Findings:
    """Removed and expired ties leave no trace of a change. Where the memory is short or edges last,
    a change is also whatever is too plain for an earlier search to have missed."""
    if engine.ties.memory > C.memory / 2 and not engine.ties.lasting:
        return found
    unsearched, sizes = engine.labels.communities["fruitless"][lot] == 0, engine.sizes[lot]

    def dated(change: Change | None, wholes: np.ndarray) -> Change | None:
        if change is None:
            return None
        plain = change.evidence > np.bincount(wholes, sizes) * (not engine.ties.lasting)
        news = plain & (np.bincount(wholes, unsearched) == 0)
        return change._replace(ages=np.where(change.ages > 0, change.ages, C.recent * news))

    return found._replace(
        splits=dated(found.splits, np.arange(len(lot))),
        merges=found.merges and dated(found.merges, found.merges.wholes),
    )


def _note(engine: Engine, lot: np.ndarray, job: Job, found: Findings) -> None:
    """A community with a new suspect is due again at once, beside it. That happens once for the
    same ties, or two suspects would take turns for as long as the credit lasts."""
    records, circles, recent = engine.labels.communities, found.counts, job.recent
    again = (found.suspects >= 0) & (found.suspects != records["suspect"][lot])
    again &= recent | (records["unsearched"][lot] > 0) | (records["fruitless"][lot] == 0)
    records["suspect"][lot] = found.suspects
    clear = schedule.clear(engine, lot, job.members)
    # Recent ties stand in for all, unless they leave many members out who have others.
    unseen = (found.degrees < 2) & (engine.ties.rows["length"][job.members] >= C.shrinkage)
    whole = np.bincount(job.beliefs["label"], unseen) < C.growth * engine.sizes[lot]
    records["fruitless"][lot] += (whole & (circles < 2)) | (not recent)
    # What is faint may show with a few more ties, for as long as they accumulate.
    fruitless = records["fruitless"][lot]
    patience = schedule.patience(
        engine, np.where(clear, fruitless, fruitless.clip(0, 2) * bool(engine.ties.horizon))
    )
    # What changes in a clear community shows in the reviews of its recent ties, but for a new
    # circle, which must be sought every few sets of ties.
    rarer = np.where(clear & (not engine.ties.lasting), schedule.stretch(engine), 1)
    patience = np.where(circles < 2, patience * rarer, np.minimum(patience, np.maximum(rarer, 2)))
    patience *= engine.volumes[lot]
    read = lot[(whole & engine.large) | (not recent)]
    records["volume"][read] = engine.costs()[read]
    if recent:
        records["news"][lot] = schedule.news_due(engine)[lot] * again
        records["patience"][lot] = patience * (records["patience"][lot] > 0)
        return
    records["patience"][lot], records["unsearched"][lot] = patience * ~again, 0
    records["news"][lot] *= not job.young  # Then it has read the recent ties.
    seen = ~np.isnan(found.inside)
    records["inside"][lot[seen]] = found.inside[seen]
    engine.calibration.learn_lifts(found.marks)


def _outlasting(
    engine: Engine, lot: np.ndarray, merges: Change | None, recent: bool
) -> Change | None:
    """The merges that are revisions, or that have outlasted a gathering. The burstier the stream,
    the longer its gatherings may be."""
    urged, now = engine.labels.communities["urged"], engine.ties.clock
    news = np.zeros(len(lot), bool)
    if merges is not None:
        news = (merges.evidence * merges.ages > 0)[merges.wholes]
    urged[lot] = np.where(
        news, np.where(urged[lot] > 0, urged[lot], now), urged[lot] * (not recent)
    )
    if merges is None:
        return None
    waited = np.full(len(merges.ages), np.inf)
    np.minimum.at(waited, merges.wholes, (now - urged[lot]) * news)
    due = waited >= C.recent * min(engine.calibration.dispersion**2 - 1, GATHERING)
    evidence = merges.evidence * (due | (merges.ages == 0))
    return merges._replace(evidence=evidence, ages=merges.ages + waited) if evidence.any() else None


def _split(engine: Engine, members: np.ndarray, homes: np.ndarray, splits: Change) -> np.ndarray:
    labels, done = engine.labels, np.zeros(len(splits.evidence), bool)
    starts = np.searchsorted(homes, np.arange(len(done) + 1))
    for whole in np.flatnonzero(splits.evidence):
        rows = slice(starts[whole], starts[whole + 1])
        parts, own = np.unique(splits.parts[rows], return_inverse=True)
        if len(parts) > 1:
            given = splits.evidence[whole], _since(engine, splits.ages[whole]), engine.ties.clock
            numbers = labels.split(members[rows], own, *given)
            labels.communities["inside"][numbers], done[whole] = splits.inside[parts], True
    return done


def _merge(engine: Engine, lot: np.ndarray, merges: Change) -> np.ndarray:
    """Silent members go along, so this costs every slot."""
    labels, everyone = engine.labels, engine.context.membership.labels
    done, wholes = merges.evidence[merges.wholes] > 0, np.full(len(labels.communities) + 1, -1)
    wholes[lot[done]] = merges.wholes[done]
    slots = np.flatnonzero(wholes[everyone] >= 0).astype(np.int32)
    for whole, rows in enumerate(groups(wholes[everyone[slots]])):
        if len(rows):
            parts = merges.wholes == whole
            given = merges.evidence[whole], _since(engine, merges.ages[whole]), engine.ties.clock
            record = labels.communities[labels.merge(slots[rows], *given)]
            record["inside"] = merges.inside[whole]
            record["patience"] = C.growth * engine.volumes[lot[parts]].sum()
    return done


def _since(engine: Engine, age: float) -> float:
    """When a change of this age was, or 0 for a revision. No lasting edge is too old to count."""
    return max((engine.ties.clock - float(age)) * (not engine.ties.lasting), 1e-300) * bool(age)
