"""Who belongs to which community, under ids that last."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shoal.algorithms.jit import kernel
from shoal.algorithms.lineage import Lineage, trace
from shoal.state.nodes import NO_SLOTS, Nodes
from shoal.state.stored import Stored, grown

UNREPORTED = -2


@dataclass(frozen=True, slots=True)
class Event:
    """A change in the set of communities: the ids and sizes before it, and after it."""

    kind: str
    """One of "birth", "death", "merge" and "split"."""
    before: tuple[int, ...]
    after: tuple[int, ...]
    sizes_before: tuple[int, ...]
    sizes_after: tuple[int, ...]
    members: tuple[Any, ...] = field(default=(), repr=False)
    """The ids of the nodes whose community it changed."""
    revised: bool = False
    """True if the estimate got better, and False if the network changed."""
    evidence: float = 0.0
    """In nats."""
    member_sides: tuple[str, ...] | None = field(default=None, repr=False)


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
        self.assign(slots, np.full(len(slots), -1, np.int32))
        self.confidence[slots], self.reported[slots] = np.nan, UNREPORTED
        self._touched = [np.setdiff1d(touched, slots) for touched in self._touched]

    def assign(self, slots: np.ndarray, labels: np.ndarray) -> None:
        """Move these distinct slots (int32) to these numbers (int32). Costs len(slots)."""
        if not len(slots):
            return
        if (count := int(labels.max()) + 1) > len(self.ids):
            self.ids = grown(self.ids, count, -1)
            self.sizes, self.born = grown(self.sizes, count), grown(self.born, count)
        before = self.labels.take(slots)
        self._touched.append(slots)
        if _move(self.labels, self.sizes, slots, labels):
            self._note_births_and_ends(before, labels)

    def adopt(
        self, proposal: np.ndarray, newcomers: np.ndarray | None = None, count: int = 0
    ) -> Lineage:
        """Replace all labels by a proposal for the first len(proposal) slots, -1 where vacant.

        The proposal's numbers (at least `count`) become those in use, and take over ids by overlap.
        A community made mostly of `newcomers` (a mask) is a birth, wherever they had been put.
        """
        old = self.labels[: len(proposal)]
        count = max(count, int(proposal.max(initial=-1)) + 1)
        if newcomers is None:
            newcomers = np.zeros(len(proposal), bool)
        lineage = trace(old, proposal, newcomers, len(self.ids), count)
        sizes = np.bincount(proposal[proposal >= 0], minlength=count)
        kept = lineage.continues >= 0
        fresh = np.flatnonzero(~kept & (sizes > 0))
        ids, born = np.full(count, -1), np.full(count, self.t)
        ids[kept], born[kept] = (a[lineage.continues[kept]] for a in (self.ids, self.born))
        ids[fresh] = self.new_ids(len(fresh))
        self._note_lineage(lineage, ids, sizes)
        self._touched.append(np.flatnonzero((old >= 0) | (proposal >= 0)).astype(np.int32))
        old[:] = proposal
        self.ids, self.sizes, self.born = ids, sizes, born
        return lineage

    def community_ids(self, slots: np.ndarray) -> np.ndarray:
        """The id of each slot's community, or -1."""
        found = np.empty(len(slots), np.int64)
        _ids(self.labels, self.ids, slots, found)
        return found

    def is_reported(self, slots: np.ndarray) -> np.ndarray:
        return self.reported.take(slots) != UNREPORTED

    def drain(self) -> tuple[np.ndarray, tuple[Event, ...]]:
        """The slots that are new or have another id since the last call, and the events."""
        events, self._events = tuple(self._events), []
        if not self._touched:
            return NO_SLOTS, events
        touched, self._touched = np.concatenate(self._touched), []
        changed = touched[: _report(self.labels, self.ids, self.reported, touched)]
        changed.sort()
        return changed, events

    def new_ids(self, count: int) -> np.ndarray:
        self.next_id += count
        return np.arange(self.next_id - count, self.next_id)

    def _note(self, kind: str, before: Iterable[np.ndarray], after: Iterable[np.ndarray]) -> None:
        """Record an event from the (ids, sizes) before and after it."""
        was, sizes_before, now, sizes_after = (tuple(a.tolist()) for a in (*before, *after))
        self._events.append(Event(kind, was, now, sizes_before, sizes_after))

    def _note_births_and_ends(self, before: np.ndarray, after: np.ndarray) -> None:
        """Note the communities that some moves have started, emptied, or poured into another."""
        nothing = NO_SLOTS, NO_SLOTS
        for number in np.flatnonzero((self.sizes > 0) & (self.ids < 0)):
            at = [number]
            self.ids[at], self.born[at] = self.new_ids(1), self.t
            self._note("birth", nothing, (self.ids[at], self.sizes[at]))
        for number in np.flatnonzero((self.sizes == 0) & (self.ids >= 0)):
            targets, counts = np.unique(after[before == number], return_counts=True)
            into, lost = targets[counts.argmax()], counts.sum()
            if into >= 0 and self.sizes[into] > counts.max() >= lost / 2:
                sizes = np.array([self.sizes[into] - counts.max(), lost])
                if lost > sizes[0]:  # The larger part keeps its id, whichever way the nodes went.
                    for array in (self.ids, self.born):
                        array[[into, number]] = array[[number, into]]
                    self._touched.append(np.flatnonzero(self.labels == into).astype(np.int32))
                    sizes = sizes[::-1]
                was = self.ids[[into, number]], sizes
                self._note("merge", was, (self.ids[[into]], self.sizes[[into]]))
            else:
                self._note("death", (self.ids[[number]], np.array([lost])), nothing)
            self.ids[number] = -1

    def _note_lineage(self, lineage: Lineage, ids: np.ndarray, sizes: np.ndarray) -> None:
        heir = np.full(len(self.ids), -1)
        kept = np.flatnonzero(lineage.continues >= 0)
        heir[lineage.continues[kept]] = kept
        fresh = np.flatnonzero((lineage.continues < 0) & (sizes > 0))
        gone = np.flatnonzero((heir < 0) & (self.ids >= 0))

        def note(kind: str, olds: list[int], news: list[int]) -> None:
            olds, news = ([number for number in side if number >= 0] for side in (olds, news))
            self._note(kind, (self.ids[olds], self.sizes[olds]), (ids[news], sizes[news]))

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
def _ids(labels: np.ndarray, ids: np.ndarray, slots: np.ndarray, found: np.ndarray) -> None:
    for row in range(len(slots)):
        found[row] = ids[labels[slots[row]]] if labels[slots[row]] >= 0 else -1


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
