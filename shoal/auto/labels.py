"""Every node's belief and every community's record. Nothing else writes labels."""

from typing import Literal, get_args

import numpy as np

from shoal.algorithms.arrays import distinct, numbered, put, ranks
from shoal.algorithms.lineage import trace
from shoal.auto.attention import WATCH
from shoal.auto.constants import C
from shoal.auto.dividing import certain
from shoal.auto.frozen import HUB, PROFILE
from shoal.auto.posterior import BELIEF, NEVER, SURE, in_doubt
from shoal.state.levels import GROUP, NO_GROUP
from shoal.state.method import Context
from shoal.state.stored import Stored, Tree, grown

COMMUNITY = np.dtype(
    [
        ("inside", "f8"),  # The share of its ties' ends that lead inside it,
        ("kin", "f8"),  # and to its parent's other communities.
        ("news", "f8"),  # Its members' novelty since their recent ties were reviewed,
        ("unsearched", "f8"),  # and since all their ties were. While negative, none is due.
        ("patience", "f8"),  # How much of that makes the next such review due.
        ("volume", "f8"),  # What it cost to search at the last one. Growth makes it due too.
        ("urged", "f8"),  # Since when every review of them has called for a merge, or 0.
        ("circle", "f8"),  # The share of it that a typical circle has,
        ("closeness", "f8"),  # and the rate of ties inside circles, over that across them.
        ("fruitless", "i4"),  # How many reviews in a row have changed nothing.
        ("suspect", "i4"),  # A community to review it with, or -1.
    ]
)
NEW_COMMUNITY = np.array((0.5, 0, 0, 0, 0, np.inf, 0, 1, 1, 0, -1), COMMUNITY)
NO_BELIEF = certain(np.array([-1]), 0.0)[0]
NO_WATCH = np.array((0, 0, 0, 0, 0, 0, 0, -1, False), WATCH)
NO_PROFILE = np.array((0, 0, 0, -1, -1), PROFILE)

Topic = Literal["sure", "belief", "move", "marks"]
"""Fields that change together, and of which shards have copies."""


class Labels(Stored):
    """Communities keep their numbers for life, and a number is used again after a death."""

    FIELDS = "beliefs profiles floors watches communities"

    def __init__(self, context: Context) -> None:
        self._membership, self._levels, self._k = context.membership, context.levels, context.k
        self.beliefs, self.profiles = np.zeros(0, BELIEF), np.zeros(0, PROFILE)
        self.floors = np.zeros(0)
        """When each node's community last changed. The node does not weigh its older ties."""
        self.watches, self.communities = np.zeros(0, WATCH), np.zeros(0, COMMUNITY)
        self.stale: dict[Topic, list[np.ndarray]] | None = None
        """The slots whose copies are out of date, if there are copies."""

    @property
    def numbers(self) -> np.ndarray:
        return self._membership.labels

    @property
    def circles(self) -> np.ndarray:
        return self._levels.circles

    def outdate(self, slots: np.ndarray, *topics: Topic) -> None:
        """Whatever writes a field of `copies.columns` says so here: by default, all of them."""
        if self.stale is not None and len(slots):
            for topic in topics or get_args(Topic):
                self.stale.setdefault(topic, []).append(slots)

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self.outdate(np.arange(len(self.beliefs), dtype=np.int32))

    def reserve(self, capacity: int) -> None:
        self.beliefs = grown(self.beliefs, capacity, NO_BELIEF)
        self.profiles = grown(self.profiles, capacity, NO_PROFILE)
        self.floors = grown(self.floors, capacity)
        self.watches = grown(self.watches, capacity, NO_WATCH)

    def drop(self, slots: np.ndarray) -> None:
        self.beliefs[slots], self.profiles[slots], self.watches[slots] = (
            NO_BELIEF,
            NO_PROFILE,
            NO_WATCH,
        )
        self.floors[slots] = 0
        self.outdate(slots)

    def doubted(self, slots: np.ndarray) -> np.ndarray:
        """Those of these nodes who are sure neither of their label nor of being a hub."""
        beliefs = self.beliefs.take(slots)
        return slots[in_doubt(beliefs) & (beliefs["hub"] < SURE)]

    def doubt_circles(self, slots: np.ndarray, now: float, elapsed: float, rounds: float) -> None:
        """Unseat those of these nodes whose circle is in doubt, each once in so many `rounds`."""
        if self._levels.finer:
            slots = slots[self._levels.sureness.take(slots) < SURE]
            self._levels.unseat(slots[(now - slots) % rounds < elapsed])

    def believe(self, slots: np.ndarray, found: np.ndarray, now: float) -> None:
        """Take these nodes' new posteriors. With a given k, no community shrinks to one."""
        membership = self._membership
        old = membership.labels.take(slots)
        if self._k is not None:
            leaving = np.bincount(
                old[old != found["label"]] + 1, minlength=len(membership.sizes) + 1
            )
            held = (old >= 0) & (leaving[old + 1] >= membership.sizes[old] - 1)
            slots, found, old = slots[~held], found[~held], old[~held]
        if len(rows := np.flatnonzero(old != found["label"])):
            moved, labels, ages = slots[rows], found["label"][rows], found["settled"][rows]
            jumped, undone = (ages < NEVER) & (old[rows] >= 0), self.profiles["since"][moved] > 0
            undone &= (self.watches["before"][moved] == labels) | ~jumped
            undone &= self.watches["labelled"][moved] > now - 2 * C.recent
            self.profiles["since"][moved] = np.maximum(
                np.where(jumped & ~undone, now - ages, 0), self.floors[moved]
            )
            self._note_move(moved, now)
            self.watches["jumped"][moved] = jumped & ~undone
            membership.assign(moved, labels, revised=not jumped.any())
        self._hold(slots, found)

    def place(self, slots: np.ndarray, number: int, sure: float, now: float) -> None:
        """Put nodes that nothing is known of in a community, which may be the first."""
        if number == len(self.communities) or not self._membership.sizes[number]:
            self._found(1)
        moved = slots[self._membership.labels.take(slots) != number]
        self._note_move(moved, now)
        self._membership.assign(moved, np.full(len(moved), number, np.int32))
        self._hold(slots, certain(np.full(len(slots), number), sure))

    def split(
        self, slots: np.ndarray, parts: np.ndarray, evidence: float, since: float, now: float
    ) -> np.ndarray:
        """Divide a community's active members; `since` is 0 for a revision. The part with the most
        old members keeps the id, and one of newcomers is a birth. Returns each part's number."""
        whole = int(self._membership.labels[slots[0]])
        sizes, old = np.bincount(parts), np.bincount(parts, self._established(slots, now))
        heir = int(np.lexsort((-sizes, -old))[0])
        born = C.change * old / sizes < old[heir] / sizes[heir]
        fresh = np.flatnonzero(np.arange(len(sizes)) != heir)
        numbers = np.full(len(sizes), whole, np.int32)
        numbers[fresh] = self._found(len(fresh), whole)
        self.communities[whole] = NEW_COMMUNITY
        self.date(slots, since)
        for part in np.flatnonzero(born):
            self._regroup(
                "birth", slots[parts == part], numbers[part], evidence, sizes[part] < C.group, now
            )
        if (leaving := (parts != heir) & ~born[parts]).any():
            self._regroup(
                "split", slots[leaving], numbers[parts[leaving]], evidence, not since, now
            )
        return numbers

    def merge(self, slots: np.ndarray, evidence: float, since: float, now: float) -> int:
        """Join the communities of these nodes, who are all their members. Returns the number."""
        labels, watches = self._membership.labels[slots], self.watches[slots]
        numbers = np.unique(labels)
        strayed = (watches["labelled"] > now - 2 * C.recent) & np.isin(watches["before"], numbers)
        before = np.where(strayed & (since > 0), watches["before"], labels)
        sizes = np.bincount(np.searchsorted(numbers, before), minlength=len(numbers))
        order = np.argsort(-sizes, kind="stable")
        whole, parts = int(numbers[order[0]]), (numbers[order], sizes[order])
        self.communities[whole] = NEW_COMMUNITY
        self.date(slots, since)
        self._regroup("merge", slots[labels != whole], whole, evidence, not since, now, parts)
        return whole

    def bear(
        self, slots: np.ndarray, evidence: float, since: float, revised: bool, now: float
    ) -> int:
        """Make a community of these nodes. Returns its number."""
        homes = self._membership.labels[slots]
        homes = homes[homes >= 0]
        number = int(self._found(1, int(np.bincount(homes).argmax()) if len(homes) else None)[0])
        self.profiles["since"][slots] = since
        self._regroup("birth", slots, number, evidence, revised, now)
        return number

    def replace(self, slots: np.ndarray, labels: np.ndarray, evidence: float, now: float) -> None:
        """Take a new partition of the active nodes. The silent ones follow their community, and a
        new one of newcomers is a birth."""
        membership = self._membership
        sizes, established = np.bincount(labels), np.bincount(labels, self._established(slots, now))
        born = (C.change * established < sizes * established.sum() / len(slots)) & (
            sizes >= C.group
        )
        fresh = (
            trace(membership.labels[slots], labels, len(membership.ids), len(sizes)).continues < 0
        )
        for part in np.flatnonzero(born & fresh & (self._k is None)):
            self.bear(slots[labels == part], evidence, 0, False, now)
        old, count = membership.labels, len(membership.ids)
        lineage = trace(old[slots], labels, count, int(labels.max()) + 1)
        numbers = lineage.continues.astype(np.int32)
        numbers[numbers < 0] = self._found(int(np.count_nonzero(numbers < 0)))
        heirs, absent = lineage.heirs(), np.bincount(old[slots] + 1, minlength=count + 1)[1:] == 0
        heirs = np.where(heirs < 0, numbers[np.bincount(labels).argmax()], numbers[heirs])
        heirs = np.where(absent & (self._k is None), np.arange(count), heirs)
        proposal = np.append(heirs, -1).astype(np.int32)[old]
        proposal[slots] = numbers[labels]
        moved = np.flatnonzero(proposal != old).astype(np.int32)
        self._note_move(moved, now)
        membership.adopt(proposal, evidence, len(membership.ids))
        self._hold(moved, certain(proposal[moved], 0.9))
        # Those who have moved have left their circles, which are then drawn again soon.
        arrived = np.bincount(proposal[moved], minlength=len(membership.sizes))
        self.communities["patience"][arrived > C.growth * membership.sizes] = 0

    def restart(self, slots: np.ndarray, now: float) -> None:
        """Believe the labels that `Membership` has for these nodes, who are all that have one."""
        membership = self._membership
        self.communities = np.full(len(membership.ids), NEW_COMMUNITY)
        self._note_move(slots, now)
        self._levels.found(np.arange(len(membership.ids)))
        self._hold(slots, certain(membership.labels[slots], 0.9))

    def circles_of(self, slots: np.ndarray) -> np.ndarray | None:
        """These nodes' circles, numbered from 0; -1 in a community that is one circle."""
        if not self._levels.finer:
            return None
        ids, labels = self._levels.circles["id"][slots], self._membership.labels[slots]
        divided = (np.bincount(labels, ids >= 0) > 0)[labels]
        numbers = np.full(len(slots), -1, np.int32)
        numbers[divided] = ranks(np.where(ids >= 0, ids, -1 - labels)[divided])
        return numbers

    def set_circles(self, slots: np.ndarray, circles: np.ndarray, sure: np.ndarray) -> None:
        """Take the finer level of some communities' members. Circles keep their ids by overlap,
        and the largest in each community is its usual one. A review ignores dates, so whoever it
        takes from one circle to another is unseated."""
        levels, labels = self._levels, self._membership.labels[slots].astype(np.int64)
        keys, _, parts = numbered(labels << 32 | circles)
        homes = keys >> 32
        if not levels.finer and len(distinct(homes)) == len(homes):
            return
        levels.finer = True
        levels.complete()
        was = levels.circles["id"][slots]
        known, first, numbers = numbered(np.where(was >= 0, was, levels.usual["id"][labels]))
        old = np.where(was[first] >= 0, levels.circles[slots[first]], levels.usual[labels[first]])
        continues = trace(numbers, parts, len(known), len(keys)).continues
        groups = old[continues]
        groups[continues < 0] = levels.new_groups(int(np.count_nonzero(continues < 0)))
        order = np.argsort(np.bincount(parts), kind="stable")
        usual = levels.usual.copy()
        usual[homes[order]] = groups[order]
        own = np.where(groups == usual[homes], NO_GROUP, groups).take(parts)
        levels.set_usual(usual)
        self.outdate(levels.set_circles(slots, own, sure), "move")
        source = continues[parts]
        levels.unseat(slots[(source >= 0) & (source != numbers) & np.isin(numbers, continues)])

    def seat(self, slots: np.ndarray, fellows: np.ndarray, sure: np.ndarray) -> None:
        """Put each node in the circle of its fellow."""
        circles = self._levels.circles.take(fellows)
        self.outdate(self._levels.set_circles(slots, circles, sure), "move")

    def set_ancestors(self, numbers: np.ndarray, ancestry: list[np.ndarray]) -> None:
        """Take the coarser levels of these communities. Ids go by overlap, level by level."""
        levels = self._levels
        levels.complete()
        ancestors = np.full((len(self.communities), len(ancestry)), NO_GROUP, GROUP)
        for column, parts in enumerate(ancestry):
            groups = np.full(parts.max() + 1, NO_GROUP)
            if column < levels.ancestors.shape[1]:
                old = levels.ancestors[numbers, column]
                known, first, was = numbered(old["id"])
                sizes = self._membership.sizes[numbers]
                continues = trace(was, parts, len(known), len(groups), sizes).continues
                groups = np.where(continues >= 0, old[first][continues], groups)
            groups[groups["id"] < 0] = levels.new_groups(int(np.count_nonzero(groups["id"] < 0)))
            ancestors[numbers, column] = groups[parts]
        levels.set_ancestors(ancestors)

    def date(self, slots: np.ndarray, since: float) -> None:
        """Set aside these nodes' ties from before some time."""
        for times in (self.profiles["since"], self.floors):
            times[slots] = np.maximum(times[slots], since)
        self.outdate(slots, "move")

    def recall(self, slots: np.ndarray) -> None:
        """These nodes are no hubs after all."""
        self.beliefs["hub"][slots], self.profiles["label"][slots] = 0, self.beliefs["label"][slots]
        self.outdate(slots, "belief")

    def _established(self, slots: np.ndarray, now: float) -> np.ndarray:
        """Which of these nodes are not newcomers among them."""
        joined = self.watches["joined"][slots]
        return joined <= max(now - 3 * C.recent, C.recent, joined.min() + C.burst)

    def _found(self, count: int, like: int | None = None) -> np.ndarray:
        numbers = self._membership.vacancies(count)
        self.communities = grown(self.communities, len(self._membership.ids), NEW_COMMUNITY)
        self.communities[numbers] = NEW_COMMUNITY
        self._levels.found(numbers, like)
        return numbers

    def _regroup(
        self,
        kind: str,
        slots: np.ndarray,
        numbers: np.ndarray | int,
        evidence: float,
        revised: bool,
        now: float,
        parts: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        labels = np.full(len(slots), numbers, np.int32)
        self._note_move(slots, now)
        self._membership.regroup(kind, slots, labels, revised, evidence, parts)
        self._hold(slots, certain(labels, 0.9))

    def _note_move(self, slots: np.ndarray, now: float) -> None:
        watches = self.watches
        lasted = slots[watches["labelled"][slots] <= now - C.recent]
        watches["before"][lasted] = self._membership.labels[lasted]
        watches["labelled"][slots], watches["jumped"][slots] = now, False
        watches["proof"][slots] = 0
        self._levels.leave(slots)
        self.outdate(slots, "move")

    def _hold(self, slots: np.ndarray, beliefs: np.ndarray) -> None:
        put(self.beliefs, slots, beliefs)
        self.profiles["label"][slots] = np.where(beliefs["hub"] > 0.5, HUB, beliefs["label"])
        self.watches["unread"][slots] = 0
        self._membership.confidence[slots] = np.minimum(beliefs["sure"], 1)
        self.outdate(slots, "belief")
