"""A snapshot's edges, or some of them, on their way from ids to slots."""

from typing import Any

import numpy as np

from shoal.algorithms.arrays import distinct
from shoal.state.edges import Edges
from shoal.state.index import NO_SLOTS, Index, Keys
from shoal.state.stored import grown


class Piece:
    """Ask for the `strangers`, put them in the index, and then `settle`.

    An unknown node stays at -1 if it is only in removals, or in self-loops that have weight.
    """

    def __init__(self, edges: Edges, index: Index) -> None:
        self._edges, self._index = edges, index
        self.source, unknown_sources = index.find(edges.source, False)
        self.target, unknown_targets = index.find(edges.target, True)
        self.weight, self.removed = edges.weight, edges.removed
        self._rows: np.ndarray = NO_SLOTS
        if unknown_sources or unknown_targets:
            self._rows = np.flatnonzero((self.source < 0) | (self.target < 0))
            self._columns = [rows_of(column, self._rows) for column in edges[:2]]

    def strangers(self) -> Edges | None:
        """The ids that need a slot, in two columns that are not aligned."""
        if not len(rows := self._rows):
            return None
        keys = self._index.keys
        wanted = _differ(keys(self._columns[0], False), keys(self._columns[1], True))
        if self.weight is not None:
            wanted |= self.weight[rows] == 0
        if self.removed is not None:
            wanted &= ~self.removed[rows]
        source, target = (
            rows_of(column, np.flatnonzero(wanted & (rows_of(slots, rows) < 0)))
            for column, slots in zip(self._columns, (self.source, self.target), strict=True)
        )
        return Edges(source, target, originals=self._edges.originals)

    def settle(self) -> tuple[np.ndarray, Edges | None]:
        """Finish the slots. Returns those that rows of weight 0 list, and any removals that name
        an unknown node. Both kinds of row then have an end of -1."""
        source, target, listed, void = self.source, self.target, NO_SLOTS, None
        if len(rows := self._rows):
            for slots, column, side in zip((source, target), self._columns, (0, 1), strict=True):
                slots[rows] = self._index.find(column, bool(side))[0]
            if self.removed is not None:
                rows = rows[self.removed[rows] & ((source[rows] < 0) | (target[rows] < 0))]
                void = Edges(*(column.take(rows) for column in self._edges[:2]))
        if self.weight is not None and not self.weight.all():
            listing = (self.weight == 0) & (True if self.removed is None else ~self.removed)
            listed = np.setdiff1d([source[listing], target[listing]], -1)
            source[listing] = target[listing] = -1
        return listed, void


def rows_of(column: Any, rows: np.ndarray) -> Any:
    """Some distinct rows of a column, in order."""
    if len(rows) == len(column):
        return column
    return column[rows] if isinstance(column, np.ndarray) else column.take(rows)


def distinct_ids(column: Any) -> Any:
    return distinct(column) if isinstance(column, np.ndarray) else column.unique()


def _differ(source: Keys, target: Keys) -> np.ndarray:
    rows = len(source[0])
    return (source[0] != target[0]) | (grown(source[1], rows) != grown(target[1], rows))
