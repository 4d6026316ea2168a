"""The levels around the main one: one finer, and some coarser."""

from itertools import pairwise
from typing import Literal

import numpy as np

from shoal.algorithms.arrays import distinct, put, ranks
from shoal.errors import ShoalError, is_whole
from shoal.state.index import NO_SLOTS
from shoal.state.membership import Membership
from shoal.state.stored import Stored, grown

MOST_LEVELS = 6
Level = int | Literal["main", "finest"]

GROUP = np.dtype([("id", "i8"), ("born", "i8")])
NO_GROUP = np.array((-1, 0), GROUP)


def level_index(level: Level, main: int, count: int) -> int:
    """A level's place among `count`, finest first. A number past the coarsest is the coarsest."""
    if level in ("main", "finest"):
        return main if level == "main" else 0
    if not is_whole(level) or int(level) < 0:
        raise ShoalError(f'level must be "main", "finest" or a number from 0, not {level!r}')
    return min(int(level), count - 1)


class Levels(Stored):
    """Each level's communities nest in the next one's, because only the links are stored.

    A *circle* is a community of the finer level. A node has its own entry in `circles`, or else
    it is in the usual circle of its community. Coarser communities are sets of main ones.
    """

    FIELDS = "finer circles sureness usual ancestors reported shape"

    def __init__(self, membership: Membership) -> None:
        self._membership = membership
        self.finer = False
        """Whether there is a finer level."""
        self.circles = np.empty(0, GROUP)
        self.sureness = np.empty(0, np.float32)
        """The chance that a slot's circle is right, if its community is."""
        self.usual = np.empty(0, GROUP)
        self.ancestors = np.empty((0, 0), GROUP)
        """For each community number, its community at each coarser level."""
        self.reported = np.empty((0, 0), np.int64)
        """For each slot, the id last reported at each level but the main one."""
        self.shape = [0, 1]
        """The `main` and `count` of the last report."""
        self._touched: list[np.ndarray] = []
        self._redrawn: list[np.ndarray] = []
        """The slots, and the whole communities, whose ids may differ from the last report."""

    @property
    def main(self) -> int:
        return int(self.finer)

    @property
    def count(self) -> int:
        return self.main + 1 + self.ancestors.shape[1]

    def reserve(self, capacity: int) -> None:
        self.circles = grown(self.circles, capacity, NO_GROUP)
        self.sureness = grown(self.sureness, capacity, 1)
        self.reported = grown(self.reported, capacity, -2)

    def drop(self, slots: np.ndarray) -> None:
        self.circles[slots], self.sureness[slots], self.reported[slots] = NO_GROUP, 1, -2

    def found(self, numbers: np.ndarray, like: int | None = None) -> None:
        """Note new communities, which have the ancestors of one that they are `like`, or none."""
        self._cover()
        self.usual[numbers] = NO_GROUP
        self.ancestors[numbers] = NO_GROUP if like is None else self.ancestors[like]

    def leave(self, slots: np.ndarray) -> None:
        """Put nodes that are changing community in its usual circle, until they are seated."""
        if self.finer:
            self.circles[slots] = NO_GROUP
            self.unseat(slots)
        elif self.count > 1:  # They may keep their id at the main level, and not at the others.
            self._touched.append(slots)

    def unseat(self, slots: np.ndarray) -> None:
        """These nodes' circles are to be worked out again before the next report."""
        self.sureness[slots] = 0
        self._touched.append(slots)

    def unseated(self) -> np.ndarray:
        """Those whose circles have yet to be worked out again: their sureness is 0."""
        if not self._touched:
            return NO_SLOTS
        slots = np.concatenate(self._touched)
        return distinct(slots[self.sureness.take(slots) == 0])

    def prune(self) -> None:
        """Drop the levels that say nothing: those of one community, or equal to a neighbour."""
        self.complete()
        alive = self._membership.sizes > 0
        counts = [
            int(np.count_nonzero(alive)),
            *(len(distinct(each)) for each in self.ancestors["id"][alive].T),
        ]
        telling = [1 < count < below for below, count in pairwise(counts)]
        if not all(telling):
            self.ancestors = self.ancestors[:, np.array(telling)].copy()
        if self.finer and self.circles["id"].max() < 0:
            self.finer, self.usual[:] = False, NO_GROUP

    def set_circles(self, slots: np.ndarray, circles: np.ndarray, sure: np.ndarray) -> np.ndarray:
        """Returns the slots whose entry has changed."""
        changed = slots[self.circles["id"][slots] != circles["id"]]
        put(self.circles, slots, circles)
        self.sureness[slots] = sure
        self._touched.append(changed)
        return changed

    def set_usual(self, usual: np.ndarray) -> None:
        self._redrawn.append(np.flatnonzero(usual["id"] != self.usual["id"]))
        self.usual = usual

    def set_ancestors(self, ancestors: np.ndarray) -> None:
        redrawn = np.arange(len(ancestors))
        if ancestors.shape == self.ancestors.shape:
            redrawn = redrawn[(ancestors != self.ancestors).any(axis=1)]
        self._redrawn.append(redrawn)
        self.ancestors = ancestors

    def parents(self) -> np.ndarray | None:
        """For each community number, a number that it shares with its parent's other children."""
        if not self.ancestors.shape[1]:
            return None
        ids = self.ancestors["id"][:, 0]
        return ranks(np.where(ids < 0, -1 - np.arange(len(ids)), ids)).astype(int)

    def new_groups(self, count: int) -> np.ndarray:
        groups = np.empty(count, GROUP)
        groups["id"], groups["born"] = self._membership.new_ids(count), self._membership.t
        return groups

    def complete(self, numbers: np.ndarray | None = None) -> None:
        """Give each community, or each of these, the circle and the ancestors that it lacks."""
        self._cover()
        numbers = np.flatnonzero(self._membership.sizes) if numbers is None else numbers
        for groups in (*[self.usual] * self.finer, *self.ancestors.T):
            if len(lacking := numbers[groups["id"][numbers] < 0]):
                groups[lacking] = self.new_groups(len(lacking))

    def groups(self, index: int, slots: np.ndarray, field: str = "id") -> np.ndarray:
        """The "id", or the time "born", of these slots' communities at a level; -1 for none."""
        membership = self._membership
        labels = membership.labels.take(slots)
        if index == self.main:
            values = membership.ids if field == "id" else membership.born
        else:
            values = (self.usual if index < self.main else self.ancestors.T[index - self.main - 1])[
                field
            ]
        found = np.where(labels < 0, -1, values[labels] if len(values) else -1)
        if index < self.main:
            own = self.circles.take(slots)
            found = np.where((own["id"] >= 0) & (labels >= 0), own[field], found)
        return found

    def confidence(self, index: int, slots: np.ndarray) -> np.ndarray:
        """At a coarser level, a node is at least as sure as at the main one."""
        confidence = self._membership.confidence.take(slots)
        return (
            confidence * self.sureness.take(slots).clip(max=1) if index < self.main else confidence
        )

    def drain(self, changed: np.ndarray) -> list[np.ndarray] | None:
        """For each level, the slots whose id differs from the last report, given the main one's.

        None if levels have come or gone, so that their numbers have another meaning.
        """
        touched, redrawn, self._touched, self._redrawn = self._touched, self._redrawn, [], []
        if redrawn := [numbers for numbers in redrawn if len(numbers)]:
            mask = np.zeros(len(self._membership.ids) + 1, bool)
            mask[np.concatenate(redrawn)] = True
            touched.append(np.flatnonzero(mask.take(self._membership.labels)).astype(np.int32))
        reshaped = self.shape != [self.main, self.count]
        if not reshaped and not touched and (self.count == 1 or not len(changed)):
            return [changed] * self.count
        others = [index for index in range(self.count) if index != self.main]
        if reshaped:
            self.complete()
            self.shape, slots = [self.main, self.count], np.arange(len(self.circles))
            self.reported = np.empty((len(slots), len(others)), np.int64)
            for column, index in enumerate(others):
                self.reported[:, column] = self.groups(index, slots)
            self.reported[~self._membership.is_reported(slots)] = -2
            return None
        slots, found = changed, []
        if touched:
            slots = distinct(changed, *touched)
            slots = slots[self._membership.is_reported(slots)]
        numbers = distinct(self._membership.labels.take(slots))
        self.complete(numbers[numbers >= 0])
        for column, index in enumerate(others):
            ids = self.groups(index, slots)
            found.append(slots[ids != self.reported[slots, column]])
            self.reported[slots, column] = ids
        return [*found[: self.main], changed, *found[self.main :]]

    def _cover(self) -> None:
        count = len(self._membership.ids)
        self.usual = grown(self.usual, count, NO_GROUP)
        self.ancestors = grown(self.ancestors, count, NO_GROUP)
