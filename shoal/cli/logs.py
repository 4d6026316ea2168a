"""Reading and tracking files for a command, with a progress bar and a summary."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from time import monotonic
from typing import Any

from shoal.api.track import check_settings, follow, sharding
from shoal.cli.options import STATIC_METHODS
from shoal.cli.progress import counted, progress_bar, say
from shoal.cluster.crew import Crew
from shoal.connectors.files.graphs import GraphFile, read_graph
from shoal.connectors.files.labels import as_partition, latest_labels, read_labels
from shoal.connectors.files.log import EdgeLog
from shoal.connectors.files.pace import suggest_window
from shoal.connectors.files.reading import Reading
from shoal.connectors.files.spread import open_log
from shoal.errors import ShoalError
from shoal.stream.durations import SECOND, Window, parse_window
from shoal.stream.protocols import Sink, Snapshot
from shoal.stream.tracker import Tracker


def take_reading(settings: dict[str, Any]) -> Reading:
    """Take the options that are fields of a `Reading` out of a command's settings."""
    return Reading(**{f.name: settings.pop(f.name) for f in fields(Reading) if f.name in settings})


def load_log(
    files: Any, reading: Reading, quiet: bool = False, crew: Crew | None = None
) -> EdgeLog:
    """Read a log, to be used in `with`."""
    with progress_bar("Reading", quiet) as progress:
        log = open_log(files, reading, crew, progress)
    for note in log.notes:
        say(note, quiet)
    return log


def load_graph(files: Any, reading: Reading, quiet: bool = False) -> GraphFile:
    """Read one graph."""
    with progress_bar("Reading", quiet) as progress:
        graph = read_graph(files, reading, progress)
    for note in graph.notes:
        say(note, quiet)
    return graph


def choose_window(log: EdgeLog, given: str | None) -> Window:
    """The given window, or else one picked from the data and announced."""
    if given is not None:
        return log.fitting(parse_window(given))
    window = suggest_window(log)
    say(f"Using --window {window}, picked from the data.")
    return window


class Tally(Sink):
    """Counts for the summary, and moves the bar."""

    def __init__(self, log: EdgeLog, progress: Callable[[float], None]) -> None:
        self.snapshots = 0
        self.events: Counter[str] = Counter()
        self._log, self._progress, self._time = log, progress, log.first / SECOND

    def write(self, snapshot: Snapshot) -> None:
        self.snapshots += 1
        self._time = max(self._time, snapshot.time)
        for event in snapshot.update.events:
            self.events["revision" if event.revised else event.kind] += 1

    def flush(self) -> None:
        first, last = self._log.first, self._log.last
        self._progress(max(self._time * SECOND - first, 0) / (last - first + 1))


def track_file(files: Any, sinks: Sequence[Sink], **settings: Any) -> Tracker:
    """`track_graphs` for a log of one graph."""
    trackers, _ = track_graphs(files, sinks, **settings)
    return trackers[None]


def track_graphs(
    files: Any,
    sinks: Sequence[Sink],
    *,
    window: str | None = None,
    quiet: bool = False,
    bar: bool = True,
    emit: Any = "changes",
    level: Any = "main",
    **settings: Any,
) -> tuple[dict[str | None, Tracker], Window]:
    """Run files through the loop into the sinks, and return the trackers and the window.

    Takes what `tracking_options` gives, and `by`.
    """
    started = monotonic()
    settings = {"bipartite": None, "lasting": None} | settings
    reading = take_reading(settings)
    settings = _tracker_settings(**settings)
    reading = check_settings(reading, emit, level, settings)
    with sharding(settings) as crew, load_log(files, reading, quiet, crew) as log:
        cut = choose_window(log, window)
        if stated := [kind for kind, on in log.kinds.items() if on and not getattr(reading, kind)]:
            say(f"The file says that its edges are {' and '.join(stated)}.", quiet)
        with progress_bar("Tracking", quiet or not bar) as progress:
            tally = Tally(log, progress)
            trackers = follow(log, cut, [*sinks, tally], emit, level, settings, crew)
        stats = sum((Counter(tracker.stats()) for tracker in trackers.values()), Counter[str]())
        events = ", ".join(counted(count, kind) for kind, count in sorted(tally.events.items()))
        graphs = f" of {counted(len(trackers), 'graph')}" if reading.by else ""
        say(
            f"Tracked {counted(len(log), 'row')} in {counted(tally.snapshots, 'snapshot')} of "
            f"{cut}, in {monotonic() - started:.1f} s.\n"
            f"At the end: {counted(stats['nodes'], 'node')} in "
            f"{counted(stats['communities'], 'community')}{graphs}. Events: {events or 'none'}.",
            quiet,
        )
    if stats["evicted_nodes"] or stats["evicted_pairs"]:
        say(
            f"The memory budget evicted {counted(stats['evicted_nodes'], 'node')} and "
            f"{counted(stats['evicted_pairs'], 'pair')}. See --memory.",
            quiet,
        )
    return trackers, cut


def _tracker_settings(
    init: Any = "auto",
    memory: int | None = None,
    options: dict[str, Any] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    if init not in ("auto", "random", *STATIC_METHODS):
        if not Path(init).exists():
            methods = ", ".join(("auto", "random", *STATIC_METHODS))
            raise ShoalError(f"--init {init} is neither a file nor one of {methods}")
        init = as_partition(latest_labels(read_labels(init)))
    settings |= {"init": init} | ({"memory": memory << 20} if memory else {})
    if twice := {*settings, "window", "directed", "bipartite", "lasting"} & set(options or ()):
        raise ShoalError(f"give {min(twice)} as --{min(twice).replace('_', '-')}, not in --option")
    return settings | (options or {})
