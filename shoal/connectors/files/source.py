"""A log in a file or a frame, as a source for the loop."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shoal.connectors.files.log import EdgeLog, read_log
from shoal.connectors.files.paths import shown
from shoal.connectors.files.reading import Reading
from shoal.connectors.files.sorting import Rows
from shoal.errors import ShoalError
from shoal.stream.durations import Window
from shoal.stream.protocols import Batch, Source

# A checkpoint holds the open windows, so no more rows than this are handed over at once.
_POLL_ROWS = 1 << 20


class FileSource(Source):
    """Gives a log's rows in order of time. `data` is an `EdgeLog`, or what `read_log` takes.

    Given a `window` that follows the calendar, a batch's times are the numbers of windows.
    """

    def __init__(
        self, data: Any, reading: Reading | None = None, window: Window | None = None, lane: int = 0
    ) -> None:
        self._data, self._reading, self._window = data, reading, window
        self._lane = lane
        self._log: EdgeLog | None = None
        self._batches: Iterator[Rows] = iter(())
        self._done, self._time = 0, 0

    def open(self, position: Any) -> None:
        given = isinstance(self._data, EdgeLog)
        self._log = self._data if given else read_log(self._data, self._reading)
        self._done, self._time = (position["rows"], position["time"]) if position else (0, 0)
        self._batches = self._after(self._log, self._done, self._time)

    def poll(self) -> list[Batch] | None:
        rows = next(self._batches, None)
        if rows is None:
            return None
        self._done, self._time = self._done + len(rows.time), int(rows.time[-1])
        if self._window and not self._window.regular:
            rows = rows._replace(time=self._window.numbers(rows.time))
        return [
            Batch(*part[:3], self._lane, key, part.weight, part.removed)
            for key, part in _by_key(rows)
        ]

    def position(self) -> dict[str, int]:
        return {"rows": self._done, "time": self._time}

    def lanes(self) -> tuple[int]:
        return (self._lane,)

    def close(self) -> None:
        if self._log is not None and self._log is not self._data:
            self._log.close()

    def _after(self, log: EdgeLog, skip: int, time: int) -> Iterator[Rows]:
        """The rows after the first `skip`, the last of which must have the given time."""
        for rows in log.batches():
            size = len(rows.time)
            if 0 < skip <= size and rows.time[skip - 1] != time:
                break
            for start in range(skip, size, _POLL_ROWS):
                yield rows.cut(start, start + _POLL_ROWS)
            skip = max(skip - size, 0)
        if skip:
            raise ShoalError(
                f"{shown(self._data)} no longer starts with the rows that the checkpoint has read"
            )


def _by_key(rows: Rows) -> list[tuple[str | None, Rows]]:
    if rows.key is None:
        return [(None, rows)]
    keys = rows.key.dictionary_encode()
    codes = keys.indices.to_numpy()
    groups = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    return list(zip(keys.dictionary.to_pylist(), map(rows.take, groups), strict=True))
