"""Event-time windows over the lanes of one graph.

Which window an edge joins depends only on the edges before it in its own lane and on the `Skip`s
of that lane. It never depends on how polls are cut or lanes interleave, so a replay agrees.
"""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import partial
from heapq import heappop, heappush
from typing import Any, NamedTuple

import numpy as np

from shoal.algorithms.arrays import spanned
from shoal.state.checkpoint import Tree
from shoal.state.parts import Part
from shoal.stream import watermark
from shoal.stream.piles import Pile, Rows, as_edges, joined
from shoal.stream.watermark import LATE, NO_WINDOW, START, STOP, WINDOW, Disorder

SORTED = Disorder()
_NO_RECORDS = np.empty(0, np.int64)


class Skip(NamedTuple):
    """A decision of the clock: after its first `edges` edges, a lane moved on to `window`."""

    lane: int
    edges: int
    window: int


class Lane:
    """How far one ordered part of the source has come. `watermark` defines the terms."""

    __slots__ = ("edges", "marks", "rows", "witnesses")

    def __init__(self, edges: int) -> None:
        self.edges = edges
        self.marks = watermark.new_mark()
        self.witnesses = np.zeros(2 * watermark.HANDFUL + 2, watermark.WITNESS)
        self.rows: Rows | None = None
        """The edges of the witnesses that are held."""

    def __getitem__(self, field: str) -> int:
        return int(self.marks[field][0])

    @property
    def started(self) -> bool:
        return self["front"] != NO_WINDOW

    @property
    def held(self) -> np.ndarray:
        return self.witnesses[: self["held"]]

    @property
    def held_edges(self) -> int:
        return int(np.sum(self.held["stop"] - self.held["start"]))

    def hold(self, rows: Rows) -> None:
        """Keep those of these rows that the held witnesses point to."""
        self.rows = None
        if len(held := self.held):
            sizes = held["stop"] - held["start"]
            self.rows = rows.take(spanned(held["start"], sizes))
            held["stop"] = np.cumsum(sizes)
            held["start"] = held["stop"] - sizes


class Outline(NamedTuple):
    """Some windows without their edges."""

    lanes: dict[int, Lane]
    open: dict[int, tuple[int, int, int]]
    """Each open window's edges, bytes of text, and late edges."""


class Windows:
    """Sorts edges into windows of `size` microseconds, numbered from the Unix epoch.

    If `timed`, a window's edges come out in order of time. Lanes count their edges from `base`.
    """

    def __init__(
        self,
        size: int,
        lanes: Iterable[int] = (),
        disorder: Disorder = SORTED,
        timed: bool = False,
        base: int = 0,
    ) -> None:
        self.size, self.disorder, self._timed, self.base = size, disorder, timed, base
        self.lanes: dict[int, Lane] = {}
        self.waiting_edges = self.waiting_text = 0
        """The edges that are in open windows or held, and the bytes of text in the former."""
        self.open: dict[int, Any] = {}
        """The `Pile` of each open window."""
        self._order: list[int] = []
        self._expected: dict[int, list[Skip]] = {}
        for number in lanes:
            self._lane(number)

    def __len__(self) -> int:
        """The number of open windows."""
        return len(self.open)

    def add(self, batch: Any, history: int = NO_WINDOW) -> int:
        """Take a `Batch`. A late edge joins the first window that its lane has not passed. Those
        up to the window `history` are left out, and counted."""
        lane, given = self.lanes[batch.lane], len(batch.time)
        if history != NO_WINDOW:
            new = np.flatnonzero(batch.time // self.size > history)
            batch = batch if len(new) == given else batch.take(new)
        rows = Rows(batch.source, batch.target, batch.time, batch.weight, batch.removed)
        records = batch.records
        if records is None:
            records = np.arange(rows.size) if self.disorder.handful else _NO_RECORDS
        expected = self._expected.get(batch.lane)
        while expected and (cut := expected[-1].edges - lane.edges) <= rows.size:
            self._add(batch.lane, rows.cut(0, cut), records)
            self.skip(expected.pop())
            rows, records = rows.cut(cut, None), records - cut
        self._add(batch.lane, rows, records)
        return given - len(batch.time)

    def skip(self, skip: Skip) -> None:
        """Move a lane on, which may be a new one. What it holds up to that window is believed."""
        lane = self._lane(skip.lane)
        if skip.window == NO_WINDOW:
            return
        mark, held = lane.marks[0], lane.held.copy()
        passed = held["time"] // self.size <= skip.window
        times = [skip.window * self.size, *held["time"][passed].tolist()]
        if not lane.started:
            mark["origin"] = min(times)
        mark["front"] = max(mark["front"], *times)
        if rows := lane.rows:
            for time, start, stop, _ in held[passed].tolist():
                self._pile(time // self.size, skip.lane, rows.cut(start, stop))
            mark["held"] = np.count_nonzero(~passed)
            lane.held[:] = held[~passed]
            lane.hold(rows)
        mark["floor"] = max(mark["floor"], skip.window)

    def expect(self, skips: Iterable[Skip]) -> None:
        """Repeat the skips of an earlier run, each when its lane reaches the same edge."""
        for skip in sorted(skips, reverse=True):
            if skip.edges >= self.base:
                edges = self._lane(skip.lane).edges
                if skip.edges == edges:
                    self.skip(skip)
                elif skip.edges > edges:
                    self._expected.setdefault(skip.lane, []).append(skip)

    def has_reached(self, skip: Skip) -> bool:
        """Whether a skip lies in the past, as all do of a lane that is read no more."""
        return skip.lane not in self.lanes or self.lanes[skip.lane].edges >= skip.edges

    def drop_lanes(self, dropped: Callable[[int], bool]) -> None:
        """Wait for some lanes no more. What those hold was never borne out, and counts as late."""
        front = self.front()
        for number in sorted(filter(dropped, self.lanes)):
            self.drop_lane(number, front)

    def drop_lane(self, number: int, front: int) -> None:
        lane = self.lanes.pop(number)
        self._expected.pop(number, None)
        if lane.rows:
            window = int(lane.held["time"].min()) // self.size if front == NO_WINDOW else front
            self._pile(window, number, lane.rows).late += lane.rows.size

    def end(self) -> None:
        """Close every window, since no edge will follow."""
        held = [time for lane in self.lanes.values() for time in lane.held["time"].tolist()]
        if windows := [*self.open, *(time // self.size for time in held)]:
            for number, lane in self.lanes.items():
                self.skip(Skip(number, lane.edges, max(windows) + 1))

    def closed(self) -> Iterator[tuple[int, Any, int]]:
        """Take out the windows that every lane has passed: number, edges and how many were late."""
        passed = self.floor()
        while self._order and self._order[0] < passed:
            number, pile = self._order[0], self.take_first()
            yield number, as_edges(pile.rows()), pile.late

    def take_first(self) -> Pile:
        pile: Pile = self.open.pop(heappop(self._order))
        self.waiting_text -= pile.text_bytes
        self.waiting_edges -= pile.size
        return pile

    def floor(self) -> int:
        """The first window that some lane has not passed."""
        return min((lane["floor"] for lane in self.lanes.values()), default=NO_WINDOW)

    def front(self) -> int:
        """The furthest window that any lane believes."""
        fronts = (lane["front"] // self.size for lane in self.lanes.values() if lane.started)
        return max(fronts, default=NO_WINDOW)

    def lateness(self) -> int:
        """The longest that any lane waits."""
        return max((lane["lateness"] for lane in self.lanes.values()), default=0)

    def ahead(self) -> list[int]:
        """The lanes that no open window is waiting for first."""
        slowest = self.floor()
        return [number for number, lane in self.lanes.items() if lane["floor"] > slowest]

    def outline(self) -> Outline:
        lanes = {number: copy(lane) for number, lane in self.lanes.items()}
        for lane in lanes.values():
            lane.rows = None
        piles = {n: (pile.size, pile.text_bytes, pile.late) for n, pile in self.open.items()}
        return Outline(lanes, piles)

    def state(self) -> Tree:
        lanes = [
            {
                "number": number,
                "edges": lane.edges,
                "mark": {field: lane[field] for field in watermark.MARK.names or ()},
                "held": lane.held.tolist(),
                "rows": lane.rows and lane.rows.state(),
            }
            for number, lane in self.lanes.items()
        ]
        piles = [{"window": number, **pile.state()} for number, pile in self.open.items()]
        return {"base": self.base, "lanes": lanes, "open": piles}

    def restore(self, tree: Tree) -> None:
        """Take a saved state, or those of several shards. The lateness may have been set otherwise
        since."""
        for part in parts_of(tree):
            self.enter(part())

    def enter(self, tree: Tree) -> None:
        """Add the state of some lanes."""
        for saved in tree["lanes"]:
            lane = self._lane(saved["number"])
            lane.edges, lane.rows = saved["edges"], saved["rows"] and Rows.from_state(saved["rows"])
            for field, value in saved["mark"].items():
                lane.marks[field] = value
            lane.held[:] = list(map(tuple, saved["held"]))
            self._set_lateness(lane)
            self.waiting_edges += lane.rows.size if lane.rows else 0
        for saved in tree["open"]:
            for number, state in saved["lanes"]:
                rows = Rows.from_state(state)
                self._pile(saved["window"], number, rows)
                self.waiting_edges += rows.size
            self.open[saved["window"]].late += saved["late"]

    def _lane(self, number: int) -> Lane:
        if number not in self.lanes:
            self.lanes[number] = Lane(self.base)
            self._set_lateness(self.lanes[number])
        return self.lanes[number]

    def _set_lateness(self, lane: Lane) -> None:
        lateness, learned, longest, _ = self.disorder
        lane.marks["lateness"] = min(lane["lateness"], longest) if learned else lateness

    def _add(self, number: int, rows: Rows, records: np.ndarray) -> None:
        if not rows.size:
            return
        lane, first = self.lanes[number], 0
        lane.edges += rows.size
        self.waiting_edges += rows.size
        if lane.rows:
            first, rows = lane.rows.size, joined([lane.rows, rows])
        time = np.ascontiguousarray(rows.time).view()
        time.setflags(write=False)  # One array type for the kernel, so one compilation.
        runs = np.empty((rows.size, 4), np.int64)
        state = lane.marks, lane.witnesses, self.size, self.disorder
        runs = runs[: watermark.place(time, first, records, *state, runs)]
        lane.hold(rows)
        if len(runs) > 1 and (runs[1:, WINDOW] <= runs[:-1, WINDOW]).any():
            rows, runs = _grouped(rows, runs)
        else:
            runs[:, LATE] *= runs[:, STOP] - runs[:, START]
        for start, stop, window, late in runs.tolist():
            self._pile(window, number, rows.cut(start, stop)).late += late

    def _pile(self, window: int, lane: int, rows: Rows) -> Pile:
        pile = self.open.get(window)
        if pile is None:
            pile = self.open[window] = Pile()
            heappush(self._order, window)
        self.waiting_text -= pile.text_bytes
        pile.add(lane, rows if self._timed else rows._replace(time=None))
        self.waiting_text += pile.text_bytes
        return pile


def parts_of(tree: Tree) -> list[Part]:
    return list(tree["parts"]) if "parts" in tree else [partial(dict, tree)]


def _grouped(rows: Rows, runs: np.ndarray) -> tuple[Rows, np.ndarray]:
    """The rows in order of window, and one run for each window, with a count of its late rows."""
    runs = runs[np.argsort(runs[:, WINDOW], kind="stable")]
    sizes = runs[:, STOP] - runs[:, START]
    windows, firsts = np.unique(runs[:, WINDOW], return_index=True)
    totals, late = (np.add.reduceat(counts, firsts) for counts in (sizes, sizes * runs[:, LATE]))
    stops = np.cumsum(totals)
    grouped = np.column_stack([stops - totals, stops, windows, late])
    return rows.take(spanned(runs[:, START], sizes)), grouped
