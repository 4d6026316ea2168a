"""Reading and tracking a log for a command, with a progress bar and a summary."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

from shoal.cli.main import importing
from shoal.cli.options import STATIC_METHODS
from shoal.cli.progress import counted, progress_bar, say
from shoal.connectors.files.log import EdgeLog, Reading, read_log
from shoal.connectors.files.pace import suggest_window
from shoal.errors import ShoalError
from shoal.stream.durations import SECOND, format_duration
from shoal.stream.protocols import Sink, Snapshot

if TYPE_CHECKING:
    from shoal.stream.tracker import Tracker


def load_log(file: str, reading: Reading, quiet: bool = False) -> EdgeLog:
    """Read a log, to be used in `with`."""
    with progress_bar("Reading", quiet) as progress:
        log = read_log(file, reading, progress)
    if log.weightless:
        say(f"Left out {counted(log.weightless, 'row')} of weight 0.", quiet)
    return log


def choose_window(log: EdgeLog, window: int | None) -> int:
    """The given window, or else one picked from the data and announced."""
    if window is None:
        window = suggest_window(log)
        say(f"Using --window {format_duration(window)}, picked from the data.")
    return window


class Tally(Sink):
    """Counts for the summary, and moves the bar."""

    def __init__(self, log: EdgeLog, progress: Callable[[float], None]) -> None:
        self.snapshots = 0
        self.events: Counter[str] = Counter()
        self._log, self._progress, self._time = log, progress, log.first / SECOND

    def write(self, snapshot: Snapshot) -> None:
        self.snapshots += 1
        self._time = snapshot.time
        for event in snapshot.update.events:
            self.events[event.kind] += 1

    def flush(self) -> None:
        first, last = self._log.first, self._log.last
        self._progress(max(self._time * SECOND - first, 0) / (last - first + 1))


def track_file(
    file: str,
    sinks: Sequence[Sink],
    *,
    window: int | None = None,
    columns: str | None = None,
    time_unit: str | None = None,
    date_order: str | None = None,
    quiet: bool = False,
    bar: bool = True,
    emit: Any = "changes",
    **settings: Any,
) -> "Tracker":
    """Run a file through the loop into the sinks. Takes what `tracking_options` gives."""
    started = monotonic()
    settings = _tracker_settings(**settings)
    with importing():
        from shoal.api.track import follow, new_tracker

        new_tracker(window or SECOND, **settings)  # a bad setting is refused before a long read
    with load_log(file, Reading(columns, time_unit, date_order), quiet) as log:
        window = choose_window(log, window)
        tracker = new_tracker(window, **settings)
        with progress_bar("Tracking", quiet or not bar) as progress:
            tally = Tally(log, progress)
            follow(log, window, tracker, [*sinks, tally], emit)
        stats = tracker.stats()
        events = ", ".join(counted(count, kind) for kind, count in sorted(tally.events.items()))
        say(
            f"Tracked {counted(len(log), 'row')} in {counted(tally.snapshots, 'snapshot')} of "
            f"{format_duration(window)}, in {monotonic() - started:.1f} s.\n"
            f"At the end: {counted(stats['nodes'], 'node')} in "
            f"{counted(stats['communities'], 'community')}. Events: {events or 'none'}.",
            quiet,
        )
    if stats["evicted_nodes"] or stats["evicted_pairs"]:
        say(
            f"The memory budget evicted {counted(stats['evicted_nodes'], 'node')} and "
            f"{counted(stats['evicted_pairs'], 'pair')}. See --memory.",
            quiet,
        )
    return tracker


def _tracker_settings(
    init: Any = "auto",
    memory: int | None = None,
    options: dict[str, Any] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    if init not in ("auto", "random", *STATIC_METHODS):
        from shoal.connectors.files.labels import as_partition, latest_labels, read_labels

        if not Path(init).exists():
            methods = ", ".join(("auto", "random", *STATIC_METHODS))
            raise ShoalError(f"--init {init} is neither a file nor one of {methods}")
        init = as_partition(latest_labels(read_labels(init)))
    settings |= {"init": init} | ({"memory": memory << 20} if memory else {})
    if twice := {*settings, "window"} & set(options or ()):
        raise ShoalError(f"give {min(twice)} as --{min(twice).replace('_', '-')}, not in --option")
    return settings | (options or {})
