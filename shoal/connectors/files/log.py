"""A log of timed edges, read whole and put in order of time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from shoal.connectors.files.shapes import LOG, Naming
from shoal.connectors.files.sorting import Rows, SortedRows
from shoal.connectors.files.tables import Progress, is_path, read_table
from shoal.connectors.files.times import TimeReader
from shoal.connectors.files.values import read_ids, read_weights
from shoal.errors import ShoalError
from shoal.state.columns import join_ids, same_kind
from shoal.state.edges import Edges


@dataclass(frozen=True)
class Reading:
    """What a file cannot say about itself."""

    columns: Any = None
    """See `Naming`: text as for `--columns`, a list of such words, or a dict of role to name."""
    time_unit: str | None = None
    date_order: str | None = None


class EdgeLog:
    """Every row of a log, checked. Close it, or use it in `with`, to free its temporary files."""

    def __init__(self) -> None:
        self._rows = SortedRows()
        self.weightless = 0
        """The rows of weight 0, which are not edges and are left out."""
        self.first = self.last = 0
        """The earliest and latest times, in microseconds."""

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

    def batches(self) -> Iterator[Rows]:
        """The rows in order of time, many at once. It can be called again."""
        return iter(self._rows)

    def snapshots(self, window: int) -> Iterator[tuple[int, Edges]]:
        """The number and the edges of each window that has any. `window` is in microseconds."""
        current = 0
        parts: list[Rows] = []
        for rows in self.batches():
            numbers = rows.time // window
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
    return Edges(join_ids([p.source for p in parts]), join_ids([p.target for p in parts]))


def read_log(
    data: Any,
    reading: Reading | None = None,
    progress: Progress | None = None,
    keep_text: bool = False,
) -> EdgeLog:
    """Read a path, "-" or a data frame. No row is left out but those of weight 0.

    Without `keep_text`, ids that are plain integers may come as integers: the same nodes, faster.
    """
    reading = reading or Reading()
    times = TimeReader(reading.time_unit, reading.date_order)

    def convert(columns: dict[str, Any]) -> tuple[Rows, int]:
        time = times.read(columns["time"])
        ends = [read_ids(columns[end], end, keep_text) for end in ("source", "target")]
        rows, weights = Rows(time, *same_kind(ends)), read_weights(columns)
        if weights is not None and not weights.all():
            rows = rows.take(np.flatnonzero(weights))
        return rows.in_order(), len(time) - len(rows.time)

    log = EdgeLog()
    try:
        for rows, weightless in read_table(data, Naming(LOG, reading.columns), convert, progress):
            log.add(rows)
            log.weightless += weightless
        if not len(log) and not log.weightless and is_path(data):
            raise ShoalError(f"{'standard input' if data == '-' else data} has no rows")
    except BaseException:
        log.close()
        raise
    return log
