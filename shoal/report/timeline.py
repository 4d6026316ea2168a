"""What happened in one graph, in memory that does not grow with the length of the run."""

import math
from collections import Counter
from collections.abc import Iterable
from copy import copy
from itertools import repeat
from typing import Any

import numpy as np

from shoal.report.moves import GONE, MOVE, History, thinned
from shoal.state.partition import Partition
from shoal.stream.update import Event, Update

# A thinned log has room for a dozen moves per node, which leaves five exact columns or more even
# if every node moves in each. Past 100,000 nodes a further node adds three, to spare memory.
SPARE_MOVES = 8192
MOVES_PER_NODE = 3
MORE_MOVES_PER_NODE = 9
NODES_WITH_MORE = 100_000
# Of older events, only this many of the largest stay; as many of the newest stay too.
KEPT_EVENTS = 200
# Trends hold between half this many samples and this many.
TREND_SAMPLES = 256
TRENDS = ("time", "snapshots", "edges", "P01", "Q01", "P11", "Q11", "drift")
NOBODY = np.empty(0, np.int64)


class Timeline:
    """Moves, events and parameters of a run. One thread feeds it; any thread may read it.

    Readers take no lock: `history`, `events` and `trends` are replaced, never rewritten. A snapshot
    costs in proportion to the nodes that it changes, on average. A forgotten node's name is dropped
    at once, unless `keep_names`.
    """

    def __init__(self, keep_names: bool = False) -> None:
        self.keep_names = keep_names
        self.history = History(np.empty(0, MOVE), [], {}, None)
        self.events: list[tuple[float, Event]] = []
        self.event_counts: Counter[str] = Counter()
        self.trends = np.empty((0, len(TRENDS)))
        self.parameters: dict[str, Any] = {}
        self.span: tuple[float, float] | None = None
        self.snapshots = 0
        self.edges = 0
        self._buffer = self.history.moves
        self._thinned = 0
        self._stride = 1

    @property
    def room(self) -> int:
        """How many moves stay when the log is thinned. It is thinned at twice that."""
        nodes = len(self.history.numbers)
        more = MORE_MOVES_PER_NODE * min(nodes, NODES_WITH_MORE)
        return SPARE_MOVES + MOVES_PER_NODE * nodes + more

    def add(self, time: float, update: Update) -> None:
        """Record the snapshot whose window starts at `time`."""
        self.move(time, update.changed, update.forgotten)
        if update.events:
            self.note((time, event) for event in update.events)
        self.parameters = update.parameters
        self.snapshots += 1
        self.edges += update.edges
        if self.snapshots % self._stride == 0:
            self._sample(time)

    def move(self, time: float, changed: Partition, forgotten: np.ndarray = NOBODY) -> None:
        """Record that nodes were dropped, and then that others are new or have moved."""
        self.span = (self.span[0] if self.span else time, time)
        if len(changed) or len(forgotten):
            self._append(time, self._forget(forgotten), self._number(changed.nodes), changed)

    def note(self, events: Iterable[tuple[float, Event]]) -> None:
        """Record events, each with its time."""
        new = list(events)
        self.event_counts.update(event.kind for _, event in new)
        kept = self.events + new
        if len(kept) > 3 * KEPT_EVENTS:
            older = sorted(kept[:-KEPT_EVENTS], key=lambda entry: _weight(entry[1]))
            kept = sorted(older[-KEPT_EVENTS:], key=lambda entry: entry[0]) + kept[-KEPT_EVENTS:]
        self.events = kept

    def resumed(self, time: float, partition: Partition) -> "Timeline":
        """A copy with nothing after `time`, at which its labels are exactly `partition`.

        Snapshots and edges stay counted, so those that are replayed count twice.
        """
        moves, names, numbers, grid = self.history
        twin = copy(self)
        twin._buffer = moves.compress(moves["time"] < time)
        grid = grid._replace(until=min(grid.until, time)) if grid else None
        twin.history = History(twin._buffer, names.copy(), numbers.copy(), grid)
        twin.events = [entry for entry in self.events if entry[0] <= time]
        undone = Counter(event.kind for when, event in self.events if when > time)
        twin.event_counts = self.event_counts - undone
        twin.trends = self.trends[self.trends[:, 0] <= time]
        twin.span = (min(self.span[0], time) if self.span else time, time)
        kept = twin._number(partition.nodes)
        gone = np.setdiff1d(twin.history.latest()["node"], kept)
        twin._forget(np.array(list(numbers.keys() - set(twin.history.named(kept))), object))
        twin._append(time, gone, kept, partition)
        return twin

    def trend(self, time: float) -> list[float]:
        """The present values of `TRENDS`; NaN for those that the method does not estimate."""
        rates = [
            self.parameters[name][before][1] if self.parameters.get(name) is not None else None
            for before in (0, 1)
            for name in "PQ"
        ]
        values = [time, self.snapshots, self.edges, *rates, self.parameters.get("drift")]
        return [math.nan if value is None else value for value in values]

    def _sample(self, time: float) -> None:
        trends = np.vstack([self.trends, self.trend(time)])
        if len(trends) == TREND_SAMPLES:
            trends = trends[1::2].copy()
            self._stride *= 2
        self.trends = trends

    def _number(self, nodes: np.ndarray) -> np.ndarray:
        """The nodes' numbers, with the next free ones for the new."""
        _, names, numbers, _ = self.history
        given = list(map(str, nodes.tolist()))
        found = np.fromiter(map(numbers.get, given, repeat(-1)), np.int32, len(given))
        places = np.flatnonzero(found < 0)
        if len(places):
            new = list(map(given.__getitem__, places.tolist()))
            found[places] = np.arange(len(names), len(names) + len(new))
            names.extend(new)
            numbers.update(zip(new, found[places].tolist(), strict=True))
        return found

    def _forget(self, nodes: np.ndarray) -> np.ndarray:
        """The numbers of those of the nodes that are known, which lose their names."""
        if not len(nodes):
            return NOBODY
        _, names, numbers, _ = self.history
        known = [name for name in map(str, nodes.tolist()) if name in numbers]
        found = np.array([numbers[name] for name in known], np.int32)
        if not self.keep_names:
            for name in known:
                names[numbers.pop(name)] = None
        return found

    def _append(self, time: float, gone: np.ndarray, moved: np.ndarray, to: Partition) -> None:
        """Log the nodes with these numbers. Readers see all of a snapshot, or none of it."""
        start = len(self.history.moves)
        end = start + len(gone) + len(moved)
        if end > len(self._buffer):
            self._buffer = np.empty(end * 3 // 2, MOVE)
            self._buffer[:start] = self.history.moves
        if len(gone):
            _fill(self._buffer[start : start + len(gone)], time, gone, GONE, math.nan)
        _fill(self._buffer[end - len(moved) : end], time, moved, to.labels, to.confidence)
        self.history = self.history._replace(moves=self._buffer[:end])
        # A log that could not be thinned to its room must grow again before the next try.
        if end > self._thinned * 3 // 2 and end > 2 * self.room:
            self.history = thinned(self.history, self.room)
            self._buffer = self.history.moves
            self._thinned = len(self._buffer)


def _fill(moves: np.ndarray, *fields: Any) -> None:
    moves["time"], moves["node"], moves["community"], moves["confidence"] = fields


def _weight(event: Event) -> int:
    return max(sum(event.sizes_before), sum(event.sizes_after))
