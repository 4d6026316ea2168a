"""What a timeline keeps of events and of figures per snapshot, in bounded memory."""

from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from shoal.state.checkpoint import Tree
from shoal.stream.messages import EVIDENCE_DIGITS
from shoal.stream.update import Event


class Entry(NamedTuple):
    """An event with its time, and without its members' names."""

    time: float
    kind: str
    before: Sequence[int]
    after: Sequence[int]
    sizes_before: Sequence[int]
    sizes_after: Sequence[int]
    revised: bool
    evidence: float


class Events:
    """Past three times `most`, that many of the newest stay, and as many of the largest."""

    def __init__(self, most: int) -> None:
        self.entries: list[Entry] = []
        self.counts: Counter[str] = Counter()
        """Of all changes, by kind."""
        self.revisions: Counter[str] = Counter()
        self.complete_after: float | None = None
        """The time of the latest event that was left out."""
        self._most = most

    def add(self, time: float, events: Iterable[Event]) -> None:
        for e in events:
            (self.revisions if e.revised else self.counts)[e.kind] += 1
            sides = e.before, e.after, e.sizes_before, e.sizes_after
            evidence = round(float(e.evidence), EVIDENCE_DIGITS)
            self.entries.append(Entry(time, e.kind, *sides, e.revised, evidence))
        if len(self.entries) > 3 * (most := self._most):
            older = sorted(self.entries[:-most], key=_importance)
            dropped = max(entry.time for entry in older[:-most])
            self.complete_after = max(dropped, self.complete_after or dropped)
            self.entries = sorted(older[-most:], key=lambda e: e.time) + self.entries[-most:]

    def state(self) -> Tree:
        return {
            "entries": self.entries.copy(),
            "counts": dict(self.counts),
            "revisions": dict(self.revisions),
            "complete_after": self.complete_after,
        }

    def restore(self, tree: Tree) -> None:
        self.entries = [Entry(*fields) for fields in tree["entries"]]
        self.counts, self.revisions = Counter(tree["counts"]), Counter(tree["revisions"])
        self.complete_after = tree["complete_after"]


def _importance(entry: Entry) -> tuple[bool, int]:
    return not entry.revised, max(sum(entry.sizes_before), sum(entry.sizes_after))


class Series:
    """A row of figures for every `stride` snapshots. At `most` rows, the stride doubles."""

    def __init__(self, columns: Sequence[str], most: int) -> None:
        self.columns = columns
        self.stride = 1
        self._most = most
        self._values = array("d")

    def rows(self) -> np.ndarray:
        return np.frombuffer(self._values[:]).reshape(-1, len(self.columns))

    def add(self, row: list[float]) -> None:
        self._values.fromlist(row)
        if len(self._values) >= self._most * len(self.columns):
            self.restore({"rows": self.rows()[1::2], "stride": 2 * self.stride})

    def state(self) -> Tree:
        return {"rows": self.rows(), "stride": self.stride}

    def restore(self, tree: Tree) -> None:
        self._values, self.stride = array("d", tree["rows"].tobytes()), tree["stride"]
