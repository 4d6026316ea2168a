"""The one loop behind `shoal track` and `shoal run`: source, windows, tracker, sinks."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from math import inf
from threading import Event
from time import monotonic
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from shoal.errors import ShoalError
from shoal.state.partition import empty_partition
from shoal.state.store import Store
from shoal.stream.durations import SECOND, to_seconds
from shoal.stream.graphs import Graph
from shoal.stream.ledger import Ledger
from shoal.stream.protocols import Batch, Interrupted, Progress, Rejected, Sink, Snapshot, Source
from shoal.stream.windows import NO_WINDOW, Skip, Windows

if TYPE_CHECKING:
    from shoal.stream.tracker import Tracker

log = logging.getLogger(__name__)

Emit = Literal["changes", "all", "final"]

# With long windows, an empty partition should not hold the others back for a window's length.
LONGEST_DEFAULT_IDLE = 60 * SECOND

# More unread records than this are a backlog, and no mere trickle between two polls.
BACKLOG_RECORDS = 10_000

# A visit to every graph is repeated after this many times what it took, and within these seconds.
SURVEY_SPACING = 50
LONGEST_SURVEY_GAP = 5.0


def survey_gap(started: float) -> float:
    """How long to wait after a visit to every graph, so that thousands cost little when idle."""
    return min(SURVEY_SPACING * (monotonic() - started), LONGEST_SURVEY_GAP)


@dataclass(frozen=True, slots=True)
class Rules:
    """How a stream is cut and what is written of it. Lengths are in microseconds."""

    window: int
    new_tracker: Callable[[], "Tracker"]
    emit: Emit = "changes"
    by_key: bool = False
    idle: int | None = None
    """The silence after which a lane holds no window back."""
    open_windows: int = 1_000
    """Past this many open windows, or the next many edges in them, leading lanes wait."""
    waiting_edges: int = 20_000_000
    window_edges: float = inf
    """The edges that may wait beyond those, which only a window without end would bring."""
    checkpoint_every: int = 30 * SECOND


class Loop:
    """Carries one source's edges to its sinks. Entering it resumes from the store's checkpoint.

    Leaving it without an exception commits and saves a checkpoint. Setting `stop` ends `run`
    after the snapshot in hand, and leaves open windows open.
    """

    def __init__(
        self,
        source: Source,
        sinks: Sequence[Sink],
        rules: Rules,
        store: Store | None = None,
        stop: Event | None = None,
    ) -> None:
        self.source = source
        self.rules = rules
        self.graphs: dict[str | None, Graph] = {}
        self.ledger = Ledger(source, sinks, self.graphs, store, rules.checkpoint_every / SECOND)
        self.lag: dict[int, int] = {}
        self.outage: str | None = None
        """Why the source cannot be reached, while it cannot."""
        self._stop = stop or Event()
        self._idle = (rules.idle or min(rules.window, LONGEST_DEFAULT_IDLE)) / SECOND
        self._unfinished: dict[str | None, Graph] = {}
        self._listening_since = monotonic()
        self._progress: Progress | None = None
        self._watch_at = 0.0
        self._ended = False

    def __enter__(self) -> "Loop":
        with ExitStack() as stack:
            self.ledger.open(stack, self.rules.window, self.rules.by_key)
            for key, graph in self.graphs.items():
                graph.windows.expect(self.ledger.journal.skips(key))
            self._unfinished.update(self.graphs)
            self._listening_since = monotonic()
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *failure: Any) -> None:
        if failure[0]:
            self._resources.__exit__(*failure)
            return
        with self._resources:
            self.ledger.checkpoint()

    def run(self) -> None:
        """Go on until the source ends or `stop` is set."""
        while not self._stop.is_set() and self.step():
            pass

    def step(self) -> bool:
        """Take what the source has, and write the windows that close. False at its end."""
        items = self.source.poll()
        now = monotonic()
        touched = {}
        for item in items or ():
            if isinstance(item, Rejected):
                self.ledger.reject(item)
            else:
                touched[item.key] = self._add(item, now)
        self._unfinished.update(touched)
        if items is None:
            self._ended = True
            touched = self.graphs
            for graph in touched.values():
                graph.windows.end()
        else:
            touched.update(self._watch_clock())
        for key, graph in touched.items():
            self._drain(key, graph)
            if graph.windows.waiting_edges > self.rules.waiting_edges + self.rules.window_edges:
                raise ShoalError(
                    f"a window{f' of {key!r}' if key else ''} has passed limits.window_edges: "
                    "mend the producer whose time stands still, and raise the limit to go on"
                )
        if not self.outage:
            self.ledger.keep_up(monotonic())
        self._hold_back()
        return not self._ended

    def _add(self, batch: Batch, now: float) -> Graph:
        graph = self.graphs.get(batch.key)
        if graph is None:
            graph = Graph(Windows(self.rules.window), self.rules.new_tracker())
            graph.windows.expect(self.ledger.journal.skips(batch.key))
            self.graphs[batch.key] = graph
        if batch.lane not in graph.heard:
            self._admit_lanes(batch.key, graph)
        graph.heard[batch.lane] = now
        graph.windows.add(batch)
        return graph

    def _admit_lanes(self, key: str | None, graph: Graph) -> None:
        """Start the source's new lanes after the last window written."""
        written = max(graph.last, self.ledger.journal.last_written(key))
        for lane in self.source.lanes():
            if lane not in graph.windows.lanes:
                self._skip(key, graph, Skip(lane, 0, written + (written != NO_WINDOW)))

    def _skip(self, key: str | None, graph: Graph, skip: Skip) -> None:
        self.ledger.note(key, skip)
        graph.windows.skip(skip)

    def _watch_clock(self) -> dict[str | None, Graph]:
        """Move silent lanes on, and return the graphs that may now have a window to close."""
        try:
            progress = self.source.progress()
        except Interrupted as error:
            if not self.outage:
                log.warning("waiting for the source: %s", error)
            # Producers wait too, so silence during an outage says nothing about the stream.
            self.outage, self._listening_since = str(error), monotonic()
            return {}
        if self.outage:
            log.info("the source is back")
            self.outage = None
        started = monotonic()
        if progress is None or progress is self._progress or started < self._watch_at:
            return {}
        self._progress, self.lag = progress, progress.lag
        self.ledger.behind = sum(self.lag.values()) > BACKLOG_RECORDS
        graphs = self._unfinished
        for key, graph in graphs.items():
            self._admit_lanes(key, graph)
            for skip in graph.overdue(progress, self._listening_since, self._idle):
                self._skip(key, graph, skip)
        self._unfinished = {
            key: graph for key, graph in graphs.items() if graph.windows.waiting_edges
        }
        self._watch_at = started + survey_gap(started)
        return graphs

    def _drain(self, key: str | None, graph: Graph) -> None:
        if self._stop.is_set():
            return
        ledger, tracker, size, emit = self.ledger, graph.tracker, self.rules.window, self.rules.emit
        for number, edges, late in graph.windows.closed():
            started = monotonic()
            update = tracker.update(edges, number)
            now = monotonic()
            graph.last = number
            if emit == "changes":
                labels = update.changed
            elif emit == "all" or (self._ended and not graph.windows):
                labels = tracker.partition()
            else:
                labels = empty_partition(np.int64)
            start = to_seconds(number * size)
            ledger.write(number, Snapshot(start, update, labels, late, key, now - started))
            ledger.keep_up(now)
            if self._stop.is_set():
                return

    def _hold_back(self) -> None:
        """Apply back-pressure. A graph by key has one lane, so nothing of it can run ahead."""
        if graph := self.graphs.get(None):
            windows, rules = graph.windows, self.rules
            full = len(windows) > rules.open_windows or windows.waiting_edges > rules.waiting_edges
            self.source.hold(windows.ahead() if full else ())
