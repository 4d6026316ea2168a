"""The one loop behind `shoal track` and `shoal run`: source, windows, tracker, sinks."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from threading import Event
from time import monotonic, time
from typing import Any

import numpy as np

from shoal.errors import Interrupted, ShoalError
from shoal.state.levels import level_index
from shoal.state.partition import empty_partition
from shoal.state.store import Store
from shoal.stream import clock
from shoal.stream.durations import SECOND
from shoal.stream.graphs import Graph
from shoal.stream.health import Health
from shoal.stream.ledger import Ledger
from shoal.stream.protocols import (
    Batch,
    Ended,
    Kept,
    Levels,
    Progress,
    Rejected,
    Sink,
    Snapshot,
    Source,
)
from shoal.stream.rules import Emit, Level, Rules
from shoal.stream.update import Update
from shoal.stream.watermark import NO_WINDOW
from shoal.stream.windows import Skip

__all__ = ["Emit", "Level", "Loop", "Rules", "survey_gap"]

log = logging.getLogger(__name__)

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


class Loop:
    """Carries one source's edges to its sinks. Entering it resumes from the store's checkpoint.

    Leaving it without an exception commits and saves a checkpoint. Setting `stop` ends `run`
    after the snapshot in hand, and leaves open windows open. A checkpoint knows each sink by its
    name, or else by its place. `release` is called last, however the loop ends.
    """

    def __init__(
        self,
        source: Source,
        sinks: Sequence[Sink] | Mapping[str, Sink],
        rules: Rules,
        store: Store | None = None,
        stop: Event | None = None,
        release: Callable[[], None] = lambda: None,
    ) -> None:
        if not isinstance(sinks, Mapping):
            sinks = {str(place): sink for place, sink in enumerate(sinks)}
        self.source = source
        self.rules = rules
        self.graphs: dict[str | None, Graph] = {}
        self.ledger = Ledger(source, sinks, self.graphs, store, rules)
        self.health = Health(source)
        self.lag: dict[int, int] = {}
        self.skipped = 0
        """The edges left out because the tracker had seen their windows, until counted."""
        self.outage: str | None = None
        """Why the source cannot be reached, while it cannot."""
        self._stop, self._release = stop or Event(), release
        self._idle = (rules.idle or min(rules.window, LONGEST_DEFAULT_IDLE)) / SECOND
        self._unfinished: dict[str | None, Graph] = {}
        self._listening_since = monotonic()
        self._progress: Progress | None = None
        self._lanes: set[int] = set()
        self._watch_at = 0.0
        self._ended = False

    def __enter__(self) -> Loop:
        with ExitStack() as stack:
            stack.callback(self._release)
            self.ledger.open(stack)
            self._lanes = set(self.source.lanes())
            if self.rules.backfilled:
                self._graph(None)
            for key, graph in self.graphs.items():
                self._admit_lanes(key, graph)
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
        if self.rules.crew:
            self.rules.crew.check()
        items = self.source.poll()
        touched: dict[str | None, Graph] = {}
        for item in items or ():
            if isinstance(item, Rejected):
                self.health.reject(item)
                self.ledger.reject(item)
            elif isinstance(item, Ended):
                touched.pop(item.key, None)
                self._retire(item.key)
            else:
                touched[item.key] = self._add(item)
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
            self._check_size(key, graph)
        if not self.outage:
            self.ledger.keep_up(monotonic())
        self._hold_back()
        return not self._ended

    def _graph(self, key: str | None) -> Graph:
        if key not in self.graphs:
            self.graphs[key] = Graph.new(self.rules, self.ledger.base)
            self.graphs[key].windows.expect(self.ledger.journal.skips(key))
            self.graphs[key].windows.drop_lanes(self.source.has_dropped)
        return self.graphs[key]

    def _add(self, batch: Batch | Kept) -> Graph:
        graph = self._graph(batch.key)
        self.health.accept(batch)
        if batch.lane not in graph.heard:
            self._admit_lanes(batch.key, graph)
        self.skipped += graph.windows.add(batch, graph.history)
        graph.heard[batch.lane] = monotonic()
        return graph

    def _admit_lanes(self, key: str | None, graph: Graph) -> None:
        """Start the source's new lanes after the last window written."""
        written = max(graph.last, self.ledger.journal.last_written(key))
        for lane in self.source.lanes():
            if lane not in graph.windows.lanes:
                first = written + (written != NO_WINDOW)
                self._skip(key, graph, Skip(lane, graph.windows.base, first))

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
        for lane in sorted(self.lag.keys() - self._lanes):
            log.info("reading the new partition %d of %s", *self.source.name(lane)[::-1])
            self._lanes.add(lane)
        self.ledger.behind = sum(self.lag.values()) > BACKLOG_RECORDS
        reading = clock.Clock(progress, self._listening_since, started, time(), self._idle)
        graphs = self._unfinished
        for key, graph in graphs.items():
            self._admit_lanes(key, graph)
            for skip in clock.overdue(graph.windows, graph.heard, reading):
                self._skip(key, graph, skip)
        self.health.watch(graphs, reading)
        self._unfinished = {
            key: graph for key, graph in graphs.items() if graph.windows.waiting_edges
        }
        self._watch_at = started + survey_gap(started)
        return graphs

    def _drain(self, key: str | None, graph: Graph) -> None:
        if self._stop.is_set():
            return
        for now in self._track(key, graph):
            self.ledger.keep_up(now)
            if self._stop.is_set():
                return

    def _track(self, key: str | None, graph: Graph) -> Iterator[float]:
        """Write each window that has closed, and then yield the time."""
        for number, edges, late in graph.windows.closed():
            self.rules.check(edges)
            started = monotonic()
            update = graph.tracker.update(edges, number)
            now = monotonic()
            self._write(key, graph, update, late, now - started)
            yield now

    def _write(
        self, key: str | None, graph: Graph, update: Update, late: int, seconds: float
    ) -> None:
        level, emit = self.rules.level, self.rules.emit
        labels = changes = graph.changes(update, level)
        if self.ledger.transactional:
            graph.note(changes, update)
        if complete := self.ledger.reconcile(key, graph, update):
            labels = changes = graph.labels(level)
            update = graph.settled(update)
        elif emit == "all" or (emit == "final" and self._ended and not graph.windows):
            labels = graph.labels(level)
        elif emit == "final":
            labels = self._nothing(update)
        graph.last = update.t
        graph.levels = update.levels if emit != "final" else 0
        start = self.rules.start(update.t)
        made = Snapshot(start, update, labels[0][1], late, key, seconds, (), changes, complete)
        if level == "all":
            made = made._replace(labels=labels[update.main][1], levels=labels)
        elif (index := level_index(level, update.main, update.levels)) != update.main:
            made = made._replace(level=index)
        self.ledger.write(made._replace(tracker=graph.tracker), graph.digest)

    def _nothing(self, update: Update) -> Levels:
        levels = range(update.levels) if self.rules.level == "all" else [None]
        return tuple((level, empty_partition(np.int64)) for level in levels)

    def _retire(self, key: str) -> None:
        """Write a graph's last windows and forget its nodes, with no checkpoint in between."""
        if not (graph := self.graphs.get(key)):
            return
        graph.windows.end()
        for _ in self._track(key, graph):
            pass
        update = graph.farewell()
        nothing = self._nothing(update)
        levels = nothing if self.rules.level == "all" else ()
        last = Snapshot(self.rules.start(update.t), update, nothing[0][1], key=key, levels=levels)
        self.ledger.write(last._replace(tracker=graph.tracker), graph.digest)
        counts = (lane.edges + 1 for lane in graph.windows.lanes.values())
        self.ledger.base = max([self.ledger.base, *counts])
        del self.graphs[key]
        self._unfinished.pop(key, None)

    def _check_size(self, key: str | None, graph: Graph) -> None:
        windows, rules = graph.windows, self.rules
        many = windows.waiting_edges > rules.waiting_edges + rules.window_edges
        if many or windows.waiting_text > rules.window_bytes:
            raise ShoalError(
                f"a window{f' of {key!r}' if key else ''} has passed "
                f"limits.window_{'edges' if many else 'bytes'}: "
                "mend the producer whose time stands still, and raise the limit to go on"
            )

    def _hold_back(self) -> None:
        """Apply back-pressure. A graph by key has one lane, so nothing of it can run ahead."""
        if graph := self.graphs.get(None):
            windows, rules = graph.windows, self.rules
            full = (
                len(windows) > rules.open_windows
                or windows.waiting_edges > rules.waiting_edges
                or windows.waiting_text > rules.window_bytes / 4
            )
            self.source.hold(windows.ahead() if full else ())
