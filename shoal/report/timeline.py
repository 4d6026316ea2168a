"""What happened in one graph, in memory that does not grow with the length of the run."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from shoal.report.moves import GONE, MAIN, MOVE, Grid, History, Level, Log, real, thinned
from shoal.report.names import names_of
from shoal.report.series import Events, Series
from shoal.report.traffic import Traffic
from shoal.state.checkpoint import Tree
from shoal.state.partition import Partition
from shoal.state.stored import as_bytes, grown
from shoal.stream.messages import CONFIDENCE_DIGITS
from shoal.stream.tracker import Tracker
from shoal.stream.update import Event, Update

# The main level's thinned log has room for a dozen moves per node, which leaves five exact columns
# or more even if every node moves in each. To spare memory, other levels have four per node, as
# has the main one past 100,000 nodes.
MOVES_PER_NODE = 4
MORE_MOVES_PER_NODE = 8
NODES_WITH_MORE = 100_000
TREND_SAMPLES = 256
TRENDS = ("time", "P01", "Q01", "P11", "Q11")
COUNTS = ("time", "snapshots", "edges")
# The attributes that are plain values, and go into a checkpoint as they are.
PLAIN = ("span", "pace", "inherited", "sided", "directed", "levels", "main", "snapshots", "edges")


class Limits(NamedTuple):
    """How much a timeline keeps."""

    spare_moves: int
    """Beyond those for each node."""
    events: int
    counts: int
    forgotten_names: bool


REPORT = Limits(spare_moves=500_000, events=10_000, counts=32_768, forgotten_names=True)
LIVE = Limits(spare_moves=8192, events=200, counts=1024, forgotten_names=False)


class Timeline:
    """Moves, events, traffic and parameters of a run. One thread feeds it; any may read it.

    Readers take no lock: what they hold is replaced or extended, never rewritten. A snapshot
    costs in proportion to the nodes that it changes, on average.
    """

    def __init__(self, limits: Limits = REPORT) -> None:
        self.limits = limits
        self.history = History({MAIN: Log(np.empty(0, MOVE))}, [], {})
        self.events = Events(limits.events)
        self.counts = Series(COUNTS, limits.counts)
        self.trends = Series(TRENDS, TREND_SAMPLES)
        self.traffic = Traffic()
        self.parameters: dict[str, Any] = {}
        self.span: tuple[float, float] | None = None
        self.pace: float | None = None
        """The least time between two snapshots."""
        self.inherited = False
        """Whether the first labels were given before the span, at times that are not known."""
        self.sided = self.directed = False
        self.levels = 1
        self.main: int | None = 0
        """The main level's number; None if a file does not tell, and the coarsest stands in."""
        self.events_apart = False
        """Whether the labels under `MAIN` are really of another level than the events."""
        self.snapshots = self.edges = 0
        self._buffers: dict[Level, np.ndarray] = {}
        self._thinned: dict[Level, int] = {}

    def room(self, level: Level) -> int:
        """How many moves a level keeps when it is thinned. It is thinned at twice that."""
        nodes = len(self.history.numbers)
        if level != MAIN:
            return self.limits.spare_moves // 4 + MOVES_PER_NODE * nodes
        more = MORE_MOVES_PER_NODE * min(nodes, NODES_WITH_MORE)
        return self.limits.spare_moves + MOVES_PER_NODE * nodes + more

    def add(self, time: float, update: Update, tracker: Tracker | None = None) -> None:
        """Record the snapshot whose window starts at `time`, and which `tracker` has just made."""
        if tracker and not self.span:
            self.inherit(time, tracker)
            self.inherited = len(self.history.numbers) > len(update.changed)
        else:
            changes: dict[Level, Partition] = {MAIN: update.changed}
            if (levels := max(update.levels, len(self.history.logs) - 1)) > 1:
                changes |= {level: update.changed_at(level) for level in range(levels)}
            forgotten = names_of(update.forgotten, update.forgotten_side)
            regrouped = update.levels != self.levels
            self.move(time, changes, forgotten, update.events, regrouped)
        self.levels, self.main = update.levels, update.main
        self.count(time, update.edges, update.events, update.parameters)

    def inherit(self, time: float, tracker: Tracker) -> None:
        """Begin with the labels that a tracker has."""
        main, levels = tracker.partition(), tracker.levels()
        changes: dict[Level, Partition] = {MAIN: main}
        if len(levels) > 1:
            changes.update(enumerate(levels))
        self.inherited, self.directed = True, tracker.settings["directed"]
        self.levels = len(levels)
        self.main = next((i for i, each in enumerate(levels) if _alike(each, main)), 0)
        self.move(time, changes)

    def count(
        self, time: float, edges: int, events: Sequence[Event], parameters: dict[str, Any]
    ) -> None:
        """Record what a snapshot brought apart from moves."""
        self.events.add(time, events)
        self.parameters = parameters
        self.snapshots += 1
        self.edges += edges
        if self.snapshots % self.counts.stride == 0:
            self.counts.add([time, self.snapshots, self.edges])
        if self.snapshots % self.trends.stride == 0:
            self.trends.add(self.trend(time))

    def move(
        self,
        time: float,
        changes: Mapping[Level, Partition],
        forgotten: Sequence[str] = (),
        events: Sequence[Event] = (),
        regrouped: bool = False,
    ) -> None:
        """Record that nodes were dropped, and then that others are new or have moved.

        The moves of the members of revised events are revisions. So are all those at numbered
        levels if `regrouped`: a level has come or gone, and the numbers mean other levels. A new
        node's arrival is none.
        """
        if self.span and time > self.span[1]:
            self.pace = min(self.pace or math.inf, time - self.span[1])
        if forgotten or changes.keys() - self.history.logs.keys() or any(changes.values()):
            gone, known = self._forget(forgotten), len(self.history.names)
            numbers = self._numbered(changes.values())
            revised = self._revised(events)
            logs = {}
            for level, moved in changes.items():
                moves = np.zeros(len(gone) + len(moved), MOVE)
                moves["time"], moves["community"], moves["confidence"] = time, GONE, math.nan
                moves["node"] = np.concatenate([gone, numbers[moved]])
                new = moves[len(gone) :]
                new["community"], new["confidence"] = moved.labels, moved.confidence
                if regrouped and level != MAIN:
                    new["revised"] = new["node"] < known
                elif revised:
                    new["revised"] = np.isin(new["node"], revised) & (new["node"] < known)
                logs[level] = self._extended(level, moves)
            self._publish(self.history.logs | logs)
        self.span = (self.span[0] if self.span else time, time)

    def survey(self, tracker: Tracker) -> None:
        """Note the traffic that the tracker remembers after the latest snapshot."""
        if self.span:
            self.traffic.survey(self.span[1], self.snapshots, tracker, self.levels)

    def moves_of(self, name: str, level: Level = MAIN) -> dict[str, Any]:
        """`since` when a node is in its community, and its `history`; nothing if it is absent.

        With `or_earlier`, it was there when the span began. Up to `complete_after`, moves that
        were soon followed by others may be missing.
        """
        history = self.history
        moves, grid = history.at(level)
        moves = real(moves.compress(moves["node"] == history.numbers.get(name, -1)))
        if not len(moves) or moves["community"][-1] == GONE:
            return {}
        steps = [_step(*move) for move in moves.tolist()]
        answer = {"since": steps[-1]["time"], "history": steps}
        if self.inherited and self.span and steps[-1]["time"] == self.span[0]:
            answer["or_earlier"] = True
        if grid and steps[0]["time"] <= grid.until:
            answer["complete_after"] = grid.until
        return answer

    def trend(self, time: float) -> list[float]:
        """The present values of `TRENDS`; NaN for those that the method does not estimate."""
        rates = [
            self.parameters[name][before][1] if self.parameters.get(name) is not None else None
            for before in (0, 1)
            for name in "PQ"
        ]
        return [time, *(math.nan if rate is None else rate for rate in rates)]

    def state(self) -> Tree:
        """For a checkpoint. Later snapshots leave it as it is."""
        logs, names, _ = self.history
        return {
            **{name: getattr(self, name) for name in PLAIN},
            **{name: part.state() for name, part in self._parts().items()},
            "parameters": self.parameters,
            "names": np.frombuffer(msgspec.json.encode(names), np.uint8),
            "logs": [[level, *log] for level, log in logs.items()],
        }

    @classmethod
    def from_state(cls, tree: Tree, limits: Limits) -> Self:
        timeline = cls(limits)
        for name in (*PLAIN, "parameters"):
            setattr(timeline, name, tree[name])
        for name, part in timeline._parts().items():
            part.restore(tree[name])
        names = msgspec.json.decode(tree["names"])
        numbers = {name: number for number, name in enumerate(names) if name is not None}
        logs = {level: Log(moves, grid and Grid(*grid)) for level, moves, grid in tree["logs"]}
        timeline.history = History(logs, names, numbers)
        return timeline

    def _parts(self) -> dict[str, Events | Series | Traffic]:
        return {name: getattr(self, name) for name in ("events", "counts", "trends", "traffic")}

    def _numbered(self, changes: Iterable[Partition]) -> dict[Partition, np.ndarray]:
        """The numbers of each one's nodes. Levels often list the same nodes."""
        found: dict[Partition, np.ndarray] = {}
        for moved in changes:
            same = (numbers for other, numbers in found.items() if _same_nodes(moved, other))
            numbers = next(same, None)
            found[moved] = self._number(moved) if numbers is None else numbers
        return found

    def _number(self, moved: Partition) -> np.ndarray:
        """The nodes' numbers, with the next free ones for the new."""
        _, names, numbers = self.history
        self.sided |= moved.side is not None
        given = names_of(moved.nodes, moved.side)
        found = np.fromiter(map(numbers.get, given, repeat(-1)), np.int32, len(given))
        places = np.flatnonzero(found < 0)
        if len(places):
            new = list(map(given.__getitem__, places.tolist()))
            found[places] = np.arange(len(names), len(names) + len(new))
            names.extend(new)
            numbers.update(zip(new, found[places].tolist(), strict=True))
        return found

    def _revised(self, events: Sequence[Event]) -> list[int]:
        members = (names_of(e.members, e.member_sides) for e in events if e.revised)
        return [self.history.numbers.get(name, -1) for names in members for name in names]

    def _forget(self, forgotten: Sequence[str]) -> np.ndarray:
        """The numbers of those of the nodes that are known, which may lose their names."""
        _, names, numbers = self.history
        known = [name for name in forgotten if name in numbers]
        found = np.array([numbers[name] for name in known], np.int32)
        if not self.limits.forgotten_names:
            for name in known:
                names[numbers.pop(name)] = None
        return found

    def _extended(self, level: Level, new: np.ndarray) -> Log:
        """A level's log with more moves. A new level has the past of the coarsest."""
        old = self.history.at(level)
        start, end = len(old.moves), len(old.moves) + len(new)
        if level not in self._buffers or end > len(self._buffers[level]):
            self._buffers[level] = grown(old.moves, end * 3 // 2 + 1)
        as_bytes(self._buffers[level])[start:end] = as_bytes(new)
        return old._replace(moves=self._buffers[level][:end])

    def _publish(self, logs: dict[Level, Log]) -> None:
        """Let readers see all of a snapshot at once."""
        self.history = self.history._replace(logs=logs)
        # A log that could not be thinned to its room must grow again before the next try.
        if any(
            len(log.moves) > max(2 * self.room(level), self._thinned.get(level, 0) * 3 // 2)
            for level, log in logs.items()
        ):
            self.history, self._buffers = thinned(self.history, self.room), {}
            self._thinned = {level: len(log.moves) for level, log in self.history.logs.items()}


def _step(time: float, _: int, label: int, confidence: float, revised: bool) -> dict[str, Any]:
    """A move as the sinks would write it."""
    return {
        "time": int(time) if time.is_integer() else time,
        "community": label,
        "confidence": None if math.isnan(confidence) else round(confidence, CONFIDENCE_DIGITS),
    } | ({"revised": True} if revised else {})


def _same_nodes(one: Partition, other: Partition) -> bool:
    sides: list[Any] = [one.side, other.side]
    return np.array_equal(one.nodes, other.nodes) and np.array_equal(*sides)


def _alike(one: Partition, other: Partition) -> bool:
    """Whether two of a tracker's levels are the same one. No two levels share an id."""
    return bool(one.labels.max(initial=-1) == other.labels.max(initial=-1))
