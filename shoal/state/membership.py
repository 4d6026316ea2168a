"""Who belongs to which community, under ids that last."""

import numpy as np

from shoal.algorithms.jit import kernel
from shoal.algorithms.lineage import Lineage, trace
from shoal.state.events import Event, netted
from shoal.state.index import NO_SLOTS
from shoal.state.nodes import Nodes
from shoal.state.stored import Stored, grown

UNREPORTED = -2

Communities = tuple[np.ndarray, np.ndarray]
"""Some communities' numbers or ids, and their sizes."""
NOBODY = NO_SLOTS, NO_SLOTS


class Membership(Stored):
    """The labels that a tracker reports.

    A method numbers its communities from 0, as it likes; users see ids, which are never reused.
    A number that gains its first member is a birth. One that loses its last is a death, or a
    merge if most of them join one other community.
    Methods read the arrays freely, but write `labels` only through `assign` and `adopt`.
    """

    FIELDS = "labels confidence reported ids sizes born next_id t"

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self.labels = np.empty(0, np.int32)
        """Each slot's community number, or -1."""
        self.confidence = np.empty(0, np.float32)
        self.reported = np.empty(0, np.int64)
        """The id last reported for each slot."""
        self.ids = np.empty(0, np.int64)
        """Each number's id, or -1 while it has no members."""
        self.sizes = np.empty(0, np.int64)
        self.born = np.empty(0, np.int64)
        self.next_id = 0
        self.t = 0
        self._touched: list[np.ndarray] = []
        self._events: list[Event] = []

    def reserve(self, capacity: int) -> None:
        """Make room for this many node slots."""
        self.labels = grown(self.labels, capacity, -1)
        self.confidence = grown(self.confidence, capacity, np.nan)
        self.reported = grown(self.reported, capacity, UNREPORTED)

    def admit(self, slots: np.ndarray) -> None:
        """Note new nodes, which are reported even while they have no label."""
        self._touched.append(slots)

    def enter(self, slots: np.ndarray, ids: np.ndarray) -> None:
        """Start from communities that already have ids; a negative one is no label."""
        known = ids >= 0
        self.ids, self.labels[slots[known]], self.sizes = np.unique(
            ids[known].astype(np.int64), return_inverse=True, return_counts=True
        )
        self.born = np.zeros(len(self.ids), np.int64)
        self.next_id = int(self.ids.max(initial=-1)) + 1

    def drop(self, slots: np.ndarray) -> None:
        """Take forgotten nodes out of their communities."""
        self.assign(slots, np.full(len(slots), -1, np.int32), revised=False)
        self.confidence[slots], self.reported[slots] = np.nan, UNREPORTED
        self._touched = [np.setdiff1d(np.concatenate(self._touched), slots)]

    def vacancies(self, count: int) -> np.ndarray:
        """So many numbers that are not in use."""
        self._cover(int(np.count_nonzero(self.ids >= 0)) + count)
        return np.flatnonzero(self.ids < 0)[:count].astype(np.int32)

    def assign(self, slots: np.ndarray, labels: np.ndarray, revised: bool = True) -> None:
        """Move these distinct slots (int32) to these numbers (int32). Costs len(slots)."""
        if not len(slots):
            return
        self._cover(int(labels.max()) + 1)
        before = self.labels.take(slots)
        self._touched.append(slots)
        if _move(self.labels, self.sizes, slots, labels):
            self._note_births(slots, labels, revised, 0.0)
            self._note_ends(slots, before, labels, revised)

    def regroup(
        self,
        kind: str,
        slots: np.ndarray,
        labels: np.ndarray,
        revised: bool,
        evidence: float,
        parts: Communities | None = None,
    ) -> None:
        """`assign`, as one event. A birth or a split leads to vacant numbers. A merge or a death
        empties its `parts`, but for the one that the others join."""
        before, evidence = self.labels.take(slots), float(evidence)
        if kind == "split":
            parts = before[:1], self.sizes[before[:1]]
        was = (NO_SLOTS, NO_SLOTS) if parts is None else (self.ids[parts[0]], parts[1])
        self._touched.append(slots)
        _move(self.labels, self.sizes, slots, labels)
        numbers = NO_SLOTS if kind == "death" else np.unique(labels)
        fresh = numbers[self.ids[numbers] < 0]
        self.ids[fresh], self.born[fresh] = self.new_ids(len(fresh)), self.t
        if parts is not None:
            self.ids[parts[0][self.sizes[parts[0]] == 0]] = -1
        if kind == "split" and self.sizes[before[0]]:
            numbers = np.append(before[0], numbers)
        self._note(kind, was, (self.ids[numbers], self.sizes[numbers]), slots, revised, evidence)
        if kind == "birth" and (self.sizes[before[before >= 0]] == 0).any():
            self._note_ends(slots, before, np.full(len(slots), -1), revised)

    def adopt(self, proposal: np.ndarray, evidence: float = 0.0, count: int = 0) -> Lineage:
        """Replace all labels by a proposal for the first len(proposal) slots, -1 where vacant.

        The proposal's numbers (at least `count`) become those in use, and take over ids by overlap.
        """
        old, count = self.labels[: len(proposal)], max(count, int(proposal.max(initial=-1)) + 1)
        lineage = trace(old, proposal, len(self.ids), count)
        sizes = np.bincount(proposal[proposal >= 0], minlength=count)
        kept = lineage.continues >= 0
        fresh = np.flatnonzero(~kept & (sizes > 0))
        ids, born = np.full(count, -1), np.full(count, self.t)
        ids[kept], born[kept] = (a[lineage.continues[kept]] for a in (self.ids, self.born))
        ids[fresh] = self.new_ids(len(fresh))
        self._note_lineage(lineage, proposal, ids, sizes, float(evidence))
        self._touched.append(np.flatnonzero((old >= 0) | (proposal >= 0)).astype(np.int32))
        old[:] = proposal
        self.ids, self.sizes, self.born = ids, sizes, born
        return lineage

    def is_reported(self, slots: np.ndarray) -> np.ndarray:
        return self.reported.take(slots) != UNREPORTED

    def drain(self) -> tuple[np.ndarray, tuple[Event, ...]]:
        """The slots that are new or have another id since the last call, and the events."""
        events, self._events = netted(self._events) if self._events else (), []
        if not self._touched:
            return NO_SLOTS, events
        touched, self._touched = np.concatenate(self._touched), []
        changed = touched[: _report(self.labels, self.ids, self.reported, touched)]
        changed.sort()
        return changed, events

    def new_ids(self, count: int) -> np.ndarray:
        self.next_id += count
        return np.arange(self.next_id - count, self.next_id)

    def _cover(self, count: int) -> None:
        self.ids = grown(self.ids, count, -1)
        self.sizes, self.born = grown(self.sizes, count), grown(self.born, count)

    def _note(
        self,
        kind: str,
        before: Communities,
        after: Communities,
        slots: np.ndarray,
        revised: bool,
        evidence: float,
    ) -> None:
        was, sizes_before, now, sizes_after = (tuple(a.tolist()) for a in (*before, *after))
        members, sides = tuple(self._nodes.ids(slots).tolist()), self._nodes.sides(slots)
        told = members, bool(revised), evidence, None if sides is None else tuple(sides.tolist())
        self._events.append(Event(kind, was, now, sizes_before, sizes_after, *told))

    def _note_births(
        self, slots: np.ndarray, after: np.ndarray, revised: bool, evidence: float
    ) -> None:
        for number in np.flatnonzero((self.sizes > 0) & (self.ids < 0)):
            at = [number]
            self.ids[at], self.born[at] = self.new_ids(1), self.t
            now = self.ids[at], self.sizes[at]
            self._note("birth", NOBODY, now, slots[after == number], revised, evidence)

    def _note_ends(
        self, slots: np.ndarray, before: np.ndarray, after: np.ndarray, revised: bool
    ) -> None:
        """Note the communities that some moves have emptied, or poured into another."""
        for number in np.flatnonzero((self.sizes == 0) & (self.ids >= 0)):
            members = slots[before == number]
            targets, counts = np.unique(after[before == number], return_counts=True)
            into, lost = targets[counts.argmax()], counts.sum()
            if into >= 0 and self.sizes[into] > counts.max() > lost / 2 >= 1:
                sizes = np.array([self.sizes[into] - counts.max(), lost])
                if lost > sizes[0]:  # The larger part keeps its id, whichever way the nodes went.
                    for array in (self.ids, self.born):
                        array[[into, number]] = array[[number, into]]
                    everyone = np.flatnonzero(self.labels == into).astype(np.int32)
                    self._touched.append(everyone)
                    sizes, members = sizes[::-1], np.setdiff1d(everyone, members)
                was, now = (self.ids[[into, number]], sizes), (self.ids[[into]], self.sizes[[into]])
                self._note("merge", was, now, members, revised, 0.0)
            else:
                was = self.ids[[number]], np.array([lost])
                self._note("death", was, NOBODY, members, revised, 0.0)
            self.ids[number] = -1

    def _note_lineage(
        self, lineage: Lineage, new: np.ndarray, ids: np.ndarray, sizes: np.ndarray, evidence: float
    ) -> None:
        heir, old = np.full(len(self.ids), -1), self.labels[: len(new)]
        kept = np.flatnonzero(lineage.continues >= 0)
        heir[lineage.continues[kept]] = kept
        fresh = np.flatnonzero((lineage.continues < 0) & (sizes > 0))
        gone = np.flatnonzero((heir < 0) & (self.ids >= 0))
        moved = np.flatnonzero(np.append(self.ids, -1)[old] != np.append(ids, -1)[new])

        def note(kind: str, olds: list[int], news: list[int]) -> None:
            olds, news = ([number for number in side if number >= 0] for side in (olds, news))
            ending = kind in ("merge", "death")
            members = moved[np.isin(old[moved], olds) if ending else np.isin(new[moved], news)]
            was, now = (self.ids[olds], self.sizes[olds]), (ids[news], sizes[news])
            self._note(kind, was, now, members, True, evidence)

        for into, parts in _grouped(gone, lineage.destination[gone]).items():
            if into >= 0:
                note("merge", [lineage.continues[into], *parts], [into])
            else:
                for part in parts:
                    note("death", [part], [])
        for source, parts in _grouped(fresh, lineage.origin[fresh]).items():
            if source >= 0:
                note("split", [source], [heir[source], *parts])
            else:
                for part in parts:
                    note("birth", [], [part])


def _grouped(items: np.ndarray, keys: np.ndarray) -> dict[int, list[int]]:
    groups: dict[int, list[int]] = {}
    for item, key in zip(items.tolist(), keys.tolist(), strict=True):
        groups.setdefault(key, []).append(item)
    return groups


@kernel
def _move(labels: np.ndarray, sizes: np.ndarray, slots: np.ndarray, targets: np.ndarray) -> bool:
    """Relabel slots and keep `sizes` true. Returns whether a community was empty at some point."""
    empty = False
    for row in range(len(slots)):
        old, new = labels[slots[row]], targets[row]
        labels[slots[row]] = new
        if new >= 0:
            empty |= sizes[new] == 0
            sizes[new] += 1
        if old >= 0:
            sizes[old] -= 1
            empty |= sizes[old] == 0
    return empty


@kernel
def _report(labels: np.ndarray, ids: np.ndarray, reported: np.ndarray, slots: np.ndarray) -> int:
    """Bring `reported` up to date for these slots. Those where it was not go first; count them."""
    count = 0
    for slot in slots:
        now = ids[labels[slot]] if labels[slot] >= 0 else -1
        slots[count] = slot
        count += reported[slot] != now
        reported[slot] = now
    return count
