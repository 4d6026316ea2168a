"""Event-time windows over the lanes of one graph.

Which window an edge joins depends only on the edges before it in its own lane and on the `Skip`s
of that lane. It never depends on how batches are cut or lanes interleave, so a replay agrees.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import Any, NamedTuple

import numpy as np

from shoal.algorithms.jit import kernel
from shoal.state.checkpoint import Tree
from shoal.state.columns import join_ids
from shoal.state.edges import Edges
from shoal.stream.durations import SECOND, TIME_LIMIT
from shoal.stream.protocols import Batch

# The window of a lane that has had no edge: before every other.
NO_WINDOW = -TIME_LIMIT

# A step ahead by more than both of these is believed only once the next timestamp bears it out.
LEAP_TIME = 3_600 * SECOND
LEAP_WINDOWS = 10


class Skip(NamedTuple):
    """A decision of the clock: after its first `edges` edges, a lane moved on to `window`."""

    lane: int
    edges: int
    window: int


@dataclass(slots=True)
class Pile:
    """Edges set aside, in the pieces that they came in."""

    sources: list[Any] = field(default_factory=list)
    targets: list[Any] = field(default_factory=list)
    late: int = 0

    def edges(self) -> Edges:
        return Edges(join_ids(self.sources), join_ids(self.targets))

    def state(self) -> Tree:
        return {"ids": [_pack(ids) for ids in self.edges()[:2]], "late": self.late}

    @classmethod
    def from_state(cls, tree: Tree) -> "Pile":
        source, target = map(_unpack, tree["ids"])
        return cls([source], [target], tree["late"])


@dataclass(slots=True)
class Lane:
    """How far one ordered part of the source has come."""

    window: int = NO_WINDOW
    edges: int = 0
    leap: Pile | None = None
    """Edges with one timestamp far ahead, `leap_time`, that wait for the next timestamp."""
    leap_time: int = 0


class Windows:
    """Sorts edges into windows of `size` microseconds, numbered from the Unix epoch."""

    def __init__(self, size: int, lanes: Iterable[int] = ()) -> None:
        self.size = size
        self.lanes = {lane: Lane() for lane in lanes}
        self.waiting_edges = 0
        self._leap = max(LEAP_TIME // size, LEAP_WINDOWS)
        self._open: dict[int, Pile] = {}
        self._order: list[int] = []
        self._expected: dict[int, list[Skip]] = {}

    def __len__(self) -> int:
        """The number of open windows."""
        return len(self._open)

    def add(self, batch: Batch) -> None:
        """Take edges. A late one, or one with a stray time, joins its lane's current window."""
        lane = self.lanes[batch.lane]
        time, source, target = batch[:3]
        expected = self._expected.get(batch.lane)
        while expected and (cut := expected[-1].edges - lane.edges) <= len(time):
            self._add(lane, time[:cut], source[:cut], target[:cut])
            self.skip(expected.pop())
            time, source, target = time[cut:], source[cut:], target[cut:]
        self._add(lane, time, source, target)

    def skip(self, skip: Skip) -> None:
        """Move a lane on, which may be a new one."""
        lane = self.lanes.setdefault(skip.lane, Lane())
        self._land(lane, stray=False)
        lane.window = max(lane.window, skip.window)

    def expect(self, skips: Iterable[Skip]) -> None:
        """Repeat the skips of an earlier run, each when its lane reaches the same edge."""
        for skip in sorted(skips, reverse=True):
            edges = self.lanes.setdefault(skip.lane, Lane()).edges
            if skip.edges == edges:
                self.skip(skip)
            elif skip.edges > edges:
                self._expected.setdefault(skip.lane, []).append(skip)

    def skips_for(self, silent: Collection[int], finish: bool) -> list[Skip]:
        """The skips after which no window waits for these lanes.

        They follow the slowest of the other lanes or, if there is none, the furthest among
        themselves. With `finish` they pass that window too.
        """
        reached = {
            number: lane.leap_time // self.size if lane.leap and number in silent else lane.window
            for number, lane in self.lanes.items()
        }
        others = [window for number, window in reached.items() if number not in silent]
        goal = min(others) if others else max(reached.values())
        if finish and (goal in self._open or any(lane.leap for lane in self.lanes.values())):
            goal += 1
        return [
            Skip(number, lane.edges, goal)
            for number, lane in self.lanes.items()
            if number in silent and lane.window < goal
        ]

    def end(self) -> None:
        """Close every window, since no edge will follow."""
        for skip in self.skips_for(self.lanes, finish=True):
            self.skip(skip)

    def closed(self) -> Iterator[tuple[int, Edges, int]]:
        """Take out the windows that every lane has passed: number, edges and how many were late."""
        passed = min(lane.window for lane in self.lanes.values())
        while self._order and self._order[0] < passed:
            number = heappop(self._order)
            pile = self._open.pop(number)
            edges = pile.edges()
            self.waiting_edges -= len(edges.source)
            yield number, edges, pile.late

    def ahead(self) -> list[int]:
        """The lanes that no open window is waiting for first."""
        slowest = min(lane.window for lane in self.lanes.values())
        return [number for number, lane in self.lanes.items() if lane.window > slowest]

    def state(self) -> Tree:
        return {
            "lanes": [
                [number, lane.window, lane.edges, lane.leap and lane.leap.state(), lane.leap_time]
                for number, lane in self.lanes.items()
            ],
            "open": [[number, pile.state()] for number, pile in self._open.items()],
        }

    @classmethod
    def from_state(cls, size: int, tree: Tree) -> "Windows":
        windows = cls(size)
        for number, window, edges, leap, leap_time in tree["lanes"]:
            windows.lanes[number] = Lane(window, edges, leap and Pile.from_state(leap), leap_time)
        for number, state in tree["open"]:
            windows._merge(number, Pile.from_state(state))
        windows.waiting_edges = sum(
            len(pile.sources[0])
            for pile in (*windows._open.values(), *(lane.leap for lane in windows.lanes.values()))
            if pile
        )
        return windows

    def _add(self, lane: Lane, time: np.ndarray, source: Any, target: Any) -> None:
        if not len(time):
            return
        time = np.ascontiguousarray(time).view()
        time.setflags(write=False)  # One array type for the kernels, so one compilation.
        lane.edges += len(time)
        self.waiting_edges += len(time)
        start = 0
        if lane.leap:
            start = _same_until(time, 0, lane.leap_time)
            if start:
                lane.leap.sources.append(source[:start])
                lane.leap.targets.append(target[:start])
            if start == len(time):
                return
            ahead = lane.leap_time // self.size - int(time[start]) // self.size
            self._land(lane, stray=ahead > self._leap)
        runs = np.empty((len(time) - start, 3), np.int64)
        count = _cut(time, start, lane.window, self.size, self._leap, runs)
        for stop, window, late in runs[:count].tolist():
            self._merge(window, Pile([source[start:stop]], [target[start:stop]], late))
            start, lane.window = stop, window
        if start < len(time):
            lane.leap, lane.leap_time = Pile([source[start:]], [target[start:]]), int(time[start])

    def _land(self, lane: Lane, stray: bool) -> None:
        """Settle a lane's leap: follow it, or count its edges as late where the lane stands."""
        if lane.leap is None:
            return
        if stray:
            lane.leap.late = sum(map(len, lane.leap.sources))
        else:
            lane.window = lane.leap_time // self.size
        self._merge(lane.window, lane.leap)
        lane.leap = None

    def _merge(self, number: int, pile: Pile) -> None:
        known = self._open.setdefault(number, pile)
        if known is pile:
            heappush(self._order, number)
        else:
            known.sources += pile.sources
            known.targets += pile.targets
            known.late += pile.late


def _pack(ids: Any) -> Any:
    """A column of ids as part of a checkpoint's tree."""
    if isinstance(ids, np.ndarray):
        return ids
    _, offsets, text = ids.buffers()
    ends = np.frombuffer(offsets, np.int32, len(ids) + 1, 4 * ids.offset)
    return {"offsets": ends - ends[0], "text": np.frombuffer(text, np.uint8)[ends[0] : ends[-1]]}


def _unpack(packed: Any) -> Any:
    if isinstance(packed, np.ndarray):
        return packed
    import pyarrow as pa

    offsets, text = packed["offsets"], packed["text"]
    return pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(text))


@kernel
def _same_until(time: np.ndarray, start: int, value: int) -> int:
    """The first place from `start` on whose time is not `value`."""
    while start < len(time) and time[start] == value:
        start += 1
    return start


@kernel
def _cut(time: np.ndarray, start: int, window: int, size: int, leap: int, runs: np.ndarray) -> int:
    """Cut `time[start:]` into `runs` by window, for a lane now in `window`, and count them.

    A row is a run's end, its window and its late edges. The rows end short of a last timestamp
    that is more than `leap` windows ahead.
    """
    count = 0
    while start < len(time):
        stop = _same_until(time, start, time[start])
        own = time[start] // size
        if window == NO_WINDOW or window < own <= window + leap:
            window = own
        elif own > window:
            if stop == len(time):
                break
            if own - time[stop] // size <= leap:
                window = own
        if count == 0 or runs[count - 1, 1] != window:
            runs[count, 1] = window
            runs[count, 2] = 0
            count += 1
        runs[count - 1, 0] = stop
        if own != window:
            runs[count - 1, 2] += stop - start
        start = stop
    return count
