"""Upkeep: freeze what is due, have pure jobs search it, and adopt what they find."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from shoal.algorithms.arrays import by_label, distinct, ranks
from shoal.auto import schedule
from shoal.auto.adoption import adopt
from shoal.auto.constants import C
from shoal.auto.dividing import regrouped
from shoal.auto.engine import Engine
from shoal.auto.hierarchy import ranking
from shoal.auto.job import Job
from shoal.auto.refitting import refitting
from shoal.auto.review import review
from shoal.state.index import NO_SLOTS
from shoal.state.stored import Stored

# The entries sampled for each community, to find the coarser levels.
SAMPLE = 400


class Upkeep(Stored):
    FIELDS = "credit jobs unranked ranked unfitted fitted futile"

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.credit = 0.0
        """The entries that searches may read. A large job leaves a debt."""
        self.jobs = 0
        self.unranked = self.unfitted = 0.0
        """The novelty since the coarser levels were sought, and since the whole graph was."""
        self.ranked = self.fitted = 0
        """The entries that there were then."""
        self.futile = [0, 0]
        """How many searches in a row have changed nothing: of those levels, and of the whole."""

    def earn(self, novelty: float) -> None:
        self.credit += C.effort * novelty
        self.unranked, self.unfitted = self.unranked + novelty, self.unfitted + novelty

    def run(self, slots: np.ndarray, elapsed: float) -> None:
        """Do what is due among these active slots, after so many rounds."""
        engine, entries, jobs = self._engine, self._engine.ties.entries, self.jobs
        quota = max(C.job / 2, elapsed * engine.population)
        allowance = C.allowance * min(elapsed, 1) * min(C.store / max(entries, 1), 1)
        self.credit = min(self.credit + allowance, C.effort * quota + C.allowance * C.burst)
        changed = False
        if lots := schedule.due_lately(engine, elapsed):
            quota -= engine.costs(schedule.recent_share(engine))[np.concatenate(lots)].sum()
            changed = self._review(slots, lots, recent=True)
        # One update does not spend all that was saved, unless it loads a graph that may not change,
        kept, searched = max(self.credit - quota, 0), self.jobs
        if engine.ties.lasting and 2 * elapsed * engine.population > entries:
            self.credit, kept = C.sweeps * entries, 0
        if self.credit > kept and (lots := schedule.due_in_full(engine, self.credit - kept)):
            changed |= self._review(slots, lots, recent=False)
        kept *= not (changed and engine.grown)  # or follows a change to its end.
        while self.credit > kept and (lots := schedule.unread(engine, self.credit - kept)):
            self._review(slots, lots, recent=False)
        if self._refit_due(slots):
            self._refit(slots)
        if engine.faint and entries * engine.count < max(self.credit, C.job):
            engine.propagate(slots)
        elif self.credit > entries and engine.count > 1 and not engine.large:
            doubted = engine.labels.doubted(slots)
            self.credit -= int(engine.ties.rows["length"][doubted].sum())
            engine.revisit(doubted)
        engine.labels.doubt_circles(slots, engine.ties.clock, elapsed, schedule.interval(engine))
        patience = schedule.patience(engine, self.futile[0]) * schedule.stretch(engine)
        grew = min(entries, _sample_size(engine)) > 2 * self.ranked
        # Levels that there are can wait, in an update whose reviews have left a debt.
        spent = self.ranked and self.credit < 0 and self.jobs > searched
        if (grew or self.unranked > patience * entries) and not spent:
            self._rank(slots)
        if self.jobs != jobs:
            engine.context.levels.prune()

    def _review(self, slots: np.ndarray, lots: list[np.ndarray], recent: bool) -> bool:
        """Run a job for each lot, side by side. Returns whether a community changed."""
        engine, numbers = self._engine, np.concatenate(lots)
        places = _positions(numbers, len(engine.sizes)).take(engine.labels.numbers.take(slots))
        rows, firsts = by_label(places, len(numbers))
        if not np.diff(firsts).all():  # One has lost its last active members since the count.
            engine.refit()
            return False
        members, volume = slots.take(rows[firsts[0] :]), engine.volumes[numbers].sum()
        bounds = (firsts - firsts[0])[np.cumsum([0, *map(len, lots)])].tolist()
        parts = [(lot, members[a:b], a) for lot, (a, b) in zip(lots, pairwise(bounds), strict=True)]
        if not recent:
            given = engine.labels, members, engine.arcs, volume / engine.volumes.sum()
            engine.calibration.learn_scale(engine.ties, *given)
        jobs = list(self._jobs(parts, recent))
        costs = [engine.volumes[lot].sum() for lot in lots]
        with engine.shards.placing(members):
            done = engine.shards.run(review, [[job] for job in jobs], costs)
        stale = []
        for lot, job, found in zip(lots, jobs, done, strict=True):
            self.credit -= 0 if recent else found.work + C.allowance / 100
            stale.append(adopt(engine, lot, job, found))
        changed = np.concatenate(stale)
        if len(changed):
            engine.refit()
        elif not recent:
            engine.fit_rates()
        if len(changed) or not recent:
            # While there is credit to spare, those who were sure of the old picture look again too.
            spare = self.credit > 0 and not engine.large
            doubted = members if spare else engine.labels.doubted(members)
            engine.revisit(distinct(changed, NO_SLOTS if recent else doubted))
        if len(changed):
            self.futile[0] *= len(changed) < C.growth * len(slots)
            engine.refit()
        return bool(len(changed))

    def _jobs(self, parts: list[tuple[np.ndarray, np.ndarray, int]], recent: bool) -> Iterator[Job]:
        """A job for each lot, given with its members and their first place."""
        engine, labels, shares = self._engine, self._engine.labels, self._engine.volumes
        shares, kind, pull, model = (
            shares / shares.sum(),
            engine.kind,
            engine.pull(),
            engine.model(),
        )
        ranked, reader = engine.context.levels.ancestors.shape[1], engine.reader()
        for lot, members, first in parts:
            share = 1.0 if len(lot) == engine.count else min(max(shares[lot].sum(), 1e-9), 1.0)
            keen = np.zeros(len(lot), bool) if recent else schedule.keen(engine, lot, members)
            yield Job(
                reader=reader,
                members=members,
                first=first,
                beliefs=regrouped(labels.beliefs.take(members), _positions(lot, len(shares))[:-1]),
                circles=labels.circles_of(members),
                recent=recent,
                young=engine.ties.clock <= C.recent,
                grown=engine.grown,
                price=engine.price,
                fixed=engine.context.k is not None,
                keen=keen,
                futile=min(labels.communities["fruitless"][lot[keen]].tolist(), default=0),
                kind=kind._replace(share=float(share)),
                parents=engine.rates["parent"][lot] if ranked else None,
                outside=shares,
                pull=pull,
                model=model,
                seed=self.next_seed(),
            )

    def _refit_due(self, slots: np.ndarray) -> bool:
        """The whole graph is searched when the credit allows. For a given k it may leave a debt."""
        engine, k, active = self._engine, self._engine.context.k, len(slots)
        if not active or (k and np.count_nonzero(engine.context.membership.sizes) < min(k, active)):
            return active > 0
        entries = engine.ties.entries
        due = self.unfitted > schedule.patience(engine, self.futile[1]) * entries
        due |= self.unfitted > 0 and entries > self.fitted * (1 + 1 / C.change)
        if not due or self.credit <= (0 if k else C.sweeps * entries):
            return False
        return bool(k or engine.changed_lately(slots).mean() <= C.mingle)

    def _refit(self, slots: np.ndarray) -> None:
        engine, labels = self._engine, self._engine.labels
        old = ranks(labels.beliefs["label"][slots])
        price = C.inertia * (engine.grown and engine.count > 1)
        k = engine.context.k
        given = self.futile[1] * (not k), engine.kind, engine.pull(), k, self.next_seed(), price
        keen = engine.blind or engine.faint
        with engine.shards.placing(slots):
            entries, found = engine.shards.job(refitting, engine.reader(), slots, old, *given, keen)
        self.unfitted, self.credit = 0.0, self.credit - C.sweeps * entries
        self.futile[1], self.fitted = self.futile[1] + 1, engine.ties.entries
        if found:
            self.futile = [0, 0]
            labels.replace(slots, found.labels, found.evidence, engine.ties.clock)
            labels.communities["inside"][labels.beliefs["label"][slots]] = found.inside[
                found.labels
            ]
            engine.calibration.learn_lifts(found.marks)
            engine.refit()
            engine.revisit(slots)
            engine.refit()

    def _rank(self, slots: np.ndarray) -> None:
        """Seek the coarser levels, on a sample of the nodes."""
        engine, labels, levels = self._engine, self._engine.labels, self._engine.context.levels
        self.unranked, self.ranked = 0.0, engine.ties.entries
        numbers, found = np.flatnonzero(engine.context.membership.sizes), list[np.ndarray]()
        if len(numbers) > 2:
            stride = engine.ties.entries // _sample_size(engine) + 1
            sample = slots[self.jobs % stride :: stride].copy()
            levels.complete()
            positions = _positions(numbers, len(labels.communities) + 1)
            known, volumes = levels.ancestors["id"][numbers], engine.volumes[numbers]
            given = positions, volumes, engine.kind, known, self.next_seed()
            entries, found, kin = engine.shards.job(ranking, engine.reader(), sample, *given)
            self.credit -= entries
            if found:
                labels.communities["kin"][numbers] = kin
        before = levels.ancestors
        labels.set_ancestors(numbers, found)
        self.futile[0] = (self.futile[0] + 1) * bool(
            before.shape == levels.ancestors.shape
            and np.mean((before != levels.ancestors)[numbers].any(axis=1)) < C.growth
        )
        engine.fit_rates()

    def next_seed(self) -> int:
        self.jobs += 1
        return (self._engine.context.seed * 1_000_003 + self.jobs) % 2**31


def _sample_size(engine: Engine) -> int:
    """The most entries that are read for the coarser levels."""
    return max(C.job, SAMPLE * int(np.count_nonzero(engine.context.membership.sizes)))


def _positions(numbers: np.ndarray, count: int) -> np.ndarray:
    """Where each number up to `count` is in this list, or -1. So index -1 gives -1."""
    positions = np.full(count + 1, -1, np.int32)
    positions[numbers] = np.arange(len(numbers))
    return positions
