"""A log of timed edges, read whole and put in order of time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np

from shoal.connectors.files.paths import is_path
from shoal.connectors.files.reading import EdgeReader, Reading
from shoal.connectors.files.shapes import LOG
from shoal.connectors.files.sorting import Rows, SortedRows, join_rows
from shoal.connectors.files.tables import WHOLE, Progress
from shoal.errors import ShoalError
from shoal.state.edges import Edges
from shoal.stream.durations import DAY, SECOND, Window

# Plain numbers from here up to a day's seconds may be years, or a spreadsheet's dates.
_LEAST_YEAR = 1000 * SECOND


class EdgeLog:
    """Every row of a log, checked. Close it, or use it in `with`, to free its temporary files."""

    def __init__(self) -> None:
        self._rows = SortedRows()
        self.notes: list[str] = []
        """What was left out."""
        self.kinds: dict[str, bool] = {}
        """As in `Findings`."""
        self.zone: ZoneInfo | None = None
        self.keyed = self.steps = False
        """Whether rows have keys, and whether times are numbers that nothing gives a unit."""
        self.first = self.last = 0
        """The earliest and latest times, in microseconds."""
        self.weightless = 0

    def __len__(self) -> int:
        return len(self._rows)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        self.close()

    def close(self) -> None:
        self._rows.close()

    def add(self, rows: Rows) -> None:
        """Take rows that are in order among themselves."""
        if len(rows.time):
            first, last = int(rows.time[0]), int(rows.time[-1])
            self.first = min(first, self.first) if len(self) else first
            self.last = max(last, self.last) if len(self) else last
            self._rows.add(rows)

    def fill(self, chunks: Iterable[Rows]) -> None:
        """`add` each chunk's rows that have weight."""
        for rows in chunks:
            if rows.weight is not None and not rows.weight.all():
                self.weightless += int((rows.weight == 0).sum())
                rows = rows.take(np.flatnonzero(rows.weight))
            self.add(rows)

    def conclude(self, reader: EdgeReader, data: Any) -> None:
        """Take what a reader has found, once all the rows are in."""
        reader.conclude(data)
        if not len(self) and not self.weightless and is_path(data):
            raise reader.no_rows(data)
        self.notes, self.kinds = reader.found.notes, reader.found.kinds
        self.zone, self.steps, self.keyed = reader.times.zone, reader.times.steps, reader.keyed
        if count := self.weightless:
            self.notes.append(f"Left out {count:,} row{'s' * (count > 1)} of weight 0.")

    def summaries[T](self, summary: Callable[[EdgeLog], T]) -> list[T]:
        """A summary of each portion of the rows, made where it lies."""
        return [summary(self)]

    def batches(self) -> Iterator[Rows]:
        """The rows in order of time, many at once. It can be called again."""
        return iter(self._rows)

    def fitting(self, window: Window) -> Window:
        """A window in the log's zone. Days and months need times that seem to count seconds."""
        small = self.first >= _LEAST_YEAR and self.last < DAY
        if self.steps and len(self) and (window.monthly or (small and window.length >= DAY)):
            raise ShoalError(
                f"the times are plain numbers, from {self.first / SECOND:g} to "
                f"{self.last / SECOND:g}, so --window {window} needs their unit. Add --time-unit s "
                "for seconds, or --time-unit spreadsheet for a spreadsheet's dates. "
                "For years or other steps, give the window as a plain number"
            )
        return replace(window, zone=self.zone)

    def snapshots(self, window: Window) -> Iterator[tuple[int, Edges]]:
        """The number and the edges of each window that has any."""
        current = 0
        parts: list[Rows] = []
        for rows in self.batches():
            numbers = window.numbers(rows.time)
            starts = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist()]
            for start, stop in zip(starts, [*starts[1:], len(numbers)], strict=True):
                if parts and numbers[start] != current:
                    yield current, _joined(parts)
                    parts = []
                current = int(numbers[start])
                parts.append(rows.cut(start, stop))
        if parts:
            yield current, _joined(parts)


def _joined(parts: list[Rows]) -> Edges:
    rows = join_rows(parts)
    return Edges(rows.source, rows.target, rows.weight, removed=rows.removed)


def read_log(
    data: Any,
    reading: Reading | None = None,
    progress: Progress | None = None,
    keep_text: bool = False,
) -> EdgeLog:
    """Read files or a data frame. `notes` counts the rows that are no edges.

    Without `keep_text`, ids that are plain integers may come as integers: the same nodes, faster.
    """
    reader, log = EdgeReader(LOG, reading or Reading(), keep_text), EdgeLog()
    try:
        log.fill(reader.read_share(data, progress, WHOLE))
        log.conclude(reader, data)
    except BaseException:
        log.close()
        raise
    return log
