"""A whole log of interactions, tracked in one call."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, get_args

from shoal.connectors.files.log import EdgeLog, Reading, read_log
from shoal.connectors.files.pace import suggest_window
from shoal.connectors.files.sinks import label_columns, label_parts
from shoal.connectors.files.source import FileSource
from shoal.errors import ShoalError
from shoal.state.partition import Partition, make_frame
from shoal.stream.durations import format_duration, parse_duration, to_seconds
from shoal.stream.loop import Emit, Loop, Rules
from shoal.stream.protocols import Sink, Snapshot
from shoal.stream.tracker import Tracker
from shoal.stream.update import Event

Duration = str | float | timedelta


class Run(Sink):
    """What `track` found. Times are the starts of windows, in seconds."""

    def __init__(self, tracker: Tracker, window: int) -> None:
        self.tracker = tracker
        """The tracker as the log left it, to ask, save or go on with."""
        self.window = to_seconds(window)
        """The length of a window in seconds."""
        self.times: list[int | float] = []
        """The windows that had edges."""
        self.events: list[tuple[int | float, Event]] = []
        """Each birth, death, merge and split, with its time."""
        self._window = window
        self._labels: list[tuple[int | float, Partition]] = []

    def __repr__(self) -> str:
        return (
            f"Run({len(self.times):,} snapshots of {format_duration(self._window)}, "
            f"{len(self.events):,} events, ending in {self.partition()!r})"
        )

    @property
    def parameters(self) -> dict[str, Any]:
        """The final estimates."""
        return self.tracker.parameters

    def write(self, snapshot: Snapshot) -> None:
        self.times.append(snapshot.time)
        self.events += [(snapshot.time, event) for event in snapshot.update.events]
        parts = label_parts(snapshot, retract=bool(self._labels))
        self._labels += [(snapshot.time, part) for part in parts]

    def partition(self) -> Partition:
        """Every node's community at the end."""
        return self.tracker.partition()

    def to_frame(self, library: str = "pandas") -> Any:
        """The rows of `shoal track`, as a "pandas", "polars" or "pyarrow" table."""
        return make_frame(label_columns(self._labels), library)


def track(
    data: Any,
    window: Duration | None = None,
    *,
    columns: Any = None,
    emit: Emit = "changes",
    forget_after: int | str | timedelta | None = None,
    time_unit: str | None = None,
    date_order: str | None = None,
    **options: Any,
) -> Run:
    """Follow the communities in a log: a path, or a frame with a time, a source and a target.

    Args:
        window: A duration such as "20s", or a number of seconds or steps. By default it is
            picked from the data; the result's `window` says which.
        columns: As `--columns`, or a dict such as `{"source": "caller", "target": "callee"}`.
        emit: The rows of `to_frame`: "changes", "all" labels at every window, or the "final" ones.
        forget_after: The silence after which a node is dropped: a duration, or a count of windows.
        time_unit: "s", "ms", "us", "ns" or "spreadsheet", if numeric times do not tell.
        date_order: "dmy" or "mdy", if dates such as 01/02/2024 do not tell.
        options: Those of `Tracker`: `k`, `method`, `init`, `seed`, and so on.

    >>> log = {"time": [0, 0, 20], "source": ["a", "b", "a"], "target": ["b", "c", "c"]}
    >>> track(log, window="20s").times
    [0, 20]
    """
    if emit not in get_args(Emit):
        raise ShoalError(f"emit must be one of {', '.join(get_args(Emit))}, not {emit!r}")
    size = None if window is None else parse_duration(window)
    with read_log(data, Reading(columns, time_unit, date_order), keep_text=True) as log:
        size = size or suggest_window(log)
        run = Run(new_tracker(size, forget_after, **options), size)
        follow(log, size, run.tracker, [run], emit)
    return run


def new_tracker(window: int, forget_after: Any = None, **options: Any) -> Tracker:
    """A tracker for windows of so many microseconds. `forget_after` may be a duration."""
    if isinstance(forget_after, str | timedelta):
        forget_after = -(-parse_duration(forget_after) // window)
    return Tracker(forget_after=forget_after, **options)


def follow(log: EdgeLog, window: int, tracker: Tracker, sinks: Sequence[Sink], emit: Emit) -> None:
    """Run a log through the daemon's loop."""
    with Loop(FileSource(log), sinks, Rules(window, lambda: tracker, emit)) as loop:
        loop.run()
