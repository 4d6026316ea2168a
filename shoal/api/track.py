"""A whole log of interactions, tracked in one call."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, get_args

from shoal.cluster.crew import Crew
from shoal.cluster.start import crew_for, is_sharded
from shoal.connectors.files.log import EdgeLog
from shoal.connectors.files.pace import suggest_window
from shoal.connectors.files.reading import Reading
from shoal.connectors.files.results import Labels, Spells, label_columns, labels_of
from shoal.connectors.files.source import FileSource
from shoal.connectors.files.spread import SpreadLog, open_log
from shoal.errors import ShoalError, is_whole
from shoal.state.partition import Partition, make_frame
from shoal.stream.durations import SECOND, Window, parse_window, to_seconds
from shoal.stream.loop import Emit, Loop, Rules
from shoal.stream.protocols import Sink, Snapshot, Source
from shoal.stream.tracker import Tracker
from shoal.stream.update import Event

Duration = str | float | timedelta


class Run(Sink):
    """What `track` found. Times are the starts of windows, in seconds."""

    tracker: Tracker
    """The tracker as the log left it, to ask, save or go on with."""

    def __init__(self, window: Window, level: Any) -> None:
        self.window = to_seconds(window.length)
        """The length of a window in seconds; for calendar months, their mean."""
        self.times: list[int | float] = []
        """The windows that had edges."""
        self.events: list[tuple[int | float, Event]] = []
        """Each birth, death, merge and split, with its time."""
        self._window, self._level = window, level
        self._labels: list[Labels] = []
        self._spells = Spells(level)

    def __repr__(self) -> str:
        return (
            f"Run({len(self.times):,} snapshots of {self._window}, "
            f"{len(self.events):,} events, ending in {self.partition()!r})"
        )

    @property
    def parameters(self) -> dict[str, Any]:
        """The final estimates."""
        return self.tracker.parameters

    def write(self, snapshot: Snapshot) -> None:
        self.times.append(snapshot.time)
        self.events += [(snapshot.time, event) for event in snapshot.update.events]
        self._labels += labels_of(snapshot, snapshot.by_level(), retract=bool(self._labels))
        self._spells.write(snapshot)

    def partition(self) -> Partition:
        """Every node's community at the end, at the run's level or, for "all", the main one."""
        return self.tracker.partition("main" if self._level == "all" else self._level)

    def to_frame(self, library: str = "pandas") -> Any:
        """The rows of `shoal track`, as a "pandas", "polars" or "pyarrow" table."""
        return make_frame(label_columns(self._labels), library)

    def spells(self, library: str = "pandas") -> Any:
        """Each stay of a `node` in a `community`, `since` one time `until` another, or NaN."""
        return make_frame(self._spells.columns(), library)


class _Runs(Sink):
    """Hands each graph's snapshots to its own run."""

    def __init__(self, window: Window, level: Any) -> None:
        self.runs: dict[str | None, Run] = defaultdict(partial(Run, window, level))

    def write(self, snapshot: Snapshot) -> None:
        self.runs[snapshot.key].write(snapshot)


def track(
    data: Any,
    window: Duration | None = None,
    *,
    columns: Any = None,
    emit: Emit = "changes",
    forget_after: int | str | timedelta | None = None,
    time_unit: str | None = None,
    date_order: str | None = None,
    timezone: str | None = None,
    split: str | None = None,
    weights: bool = True,
    directed: bool | None = None,
    bipartite: bool | None = None,
    lasting: bool | None = None,
    level: str | int = "main",
    by: str | None = None,
    **options: Any,
) -> Any:
    """Follow the communities in a log, and return a `Run`.

    Args:
        data: A frame with a time, a source and a target, or a path, folder, glob or URL, or a list.
        window: A duration such as "20s" or "1mo", or a number of seconds or steps. By default
            it is picked from the data; the result's `window` says which.
        columns: As `--columns`, or a dict such as `{"source": "caller", "target": "callee"}`.
        emit: The rows of `to_frame`: "changes", "all" labels at every window, or the "final" ones.
        forget_after: The silence after which a node is dropped: a duration, or a count of windows.
        time_unit: "s", "ms", "us", "ns" or "spreadsheet", if numeric times do not tell.
        date_order: "dmy" or "mdy", if dates such as 01/02/2024 do not tell.
        timezone: Where days start, and the zone of dates that name none: "Europe/Paris".
        split: The text between several ids in one cell.
        weights: False ignores a column of weights.
        directed: As for `Tracker`, and so are `bipartite` and `lasting`. None is as the file says.
        level: "main", "finest", "all" or a number from 0, the finest.
        by: A column that says which graph a row is of. The result is then a dict of runs.
        options: Those of `Tracker`: `k`, `method`, `init`, `seed`, `shards`, and so on.

    >>> log = {"time": [0, 0, 20], "source": ["a", "b", "a"], "target": ["b", "c", "c"]}
    >>> track(log, window="20s").times
    [0, 20]
    """
    reading = Reading(
        columns, time_unit, date_order, timezone, split, weights, by, directed, bipartite, lasting
    )
    settings = {"forget_after": forget_after, **options}
    reading = check_settings(reading, emit, level, settings)
    given = None if window is None else parse_window(window)
    with sharding(settings) as crew, open_log(data, reading, crew, keep_text=True) as log:
        for note in log.notes:
            warnings.warn(note, stacklevel=2)
        cut = log.fitting(given) if given else suggest_window(log)
        sink = _Runs(cut, level)
        for key, tracker in follow(log, cut, [sink], emit, level, settings, crew).items():
            sink.runs[key].tracker = tracker
    return sink.runs[None] if by is None else dict(sink.runs)


def check_settings(reading: Reading, emit: Emit, level: Any, settings: dict[str, Any]) -> Reading:
    """Refuse a bad setting before a long read. Only `auto` heeds the direction a file states."""
    if emit not in get_args(Emit):
        raise ShoalError(f"emit must be one of {', '.join(get_args(Emit))}, not {emit!r}")
    if level not in ("main", "finest", "all") and not (is_whole(level) and level >= 0):
        raise ShoalError(f"level must be main, finest, all or a number from 0, not {level!r}")
    kinds = {kind: getattr(reading, kind) or False for kind in ("directed", "bipartite", "lasting")}
    new_tracker(SECOND, **kinds, **settings | {"shards": 1, "scheduler": None})
    method = settings.get("method", "auto")
    if is_sharded(settings.get("shards", 1), settings.get("scheduler"), method) and reading.by:
        raise ShoalError("shards hold one graph, and `by` makes many: give one or the other")
    return reading if method == "auto" else replace(reading, directed=kinds["directed"])


@contextmanager
def sharding(settings: dict[str, Any]) -> Iterator[Crew | None]:
    """The shards that some settings ask for. They are the tracker's, unless tracking fails."""
    crew = crew_for(settings.get("shards", 1), settings.get("scheduler"))
    with ExitStack() as stack:
        if crew:
            stack.callback(crew.close)
        yield crew
        stack.pop_all()


def new_tracker(window: int, forget_after: Any = None, **options: Any) -> Tracker:
    """A tracker for windows of so many microseconds. `forget_after` may be a duration."""
    if isinstance(forget_after, str | timedelta):
        forget_after = -(-parse_window(forget_after).length // window)
    tracker = Tracker(forget_after=forget_after, **options)
    tracker.window = window
    return tracker


def follow(
    log: EdgeLog,
    window: Window,
    sinks: Sequence[Sink],
    emit: Emit,
    level: Any,
    settings: dict[str, Any],
    crew: Crew | None = None,
) -> dict[str | None, Tracker]:
    """Run a log through the daemon's loop, and return the tracker of each graph in it."""
    new = partial(new_tracker, window.length, **log.kinds, **settings | {"shards": crew or 1})
    length, start_of = (window.length, None) if window.regular else (1, window.start)
    rules = Rules(length, new, emit, by_key=log.keyed, level=level, start_of=start_of)
    source: Source = FileSource(log, window=window)
    if isinstance(log, SpreadLog):
        source = spread = log.source(window)
        rules = replace(rules, new_windows=spread.new_windows)
    with Loop(source, sinks, rules) as loop:
        loop.run()
    trackers = {key: graph.tracker for key, graph in loop.graphs.items()}
    return trackers if trackers or log.keyed else {None: new()}
