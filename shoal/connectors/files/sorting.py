"""Timed edges put in order of time, on disk where they outgrow memory."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shoal.state.columns import join_ids, same_kind

# Rows past this many bytes wait in a temporary folder.
MEMORY_BYTES = 1 << 30
# About how many rows are merged and handed on at once.
BATCH_ROWS = 1 << 20
# Every run is searched once per batch, so batches grow with the number of runs.
_ROWS_PER_RUN = 256


class Rows(NamedTuple):
    """Aligned columns: microseconds as int64, and ids as in `Edges`."""

    time: np.ndarray
    source: Any
    target: Any

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(*(column.take(rows) for column in self))

    def cut(self, start: int, stop: int) -> "Rows":
        return Rows(*(column[start:stop] for column in self))

    def in_order(self) -> "Rows":
        if np.all(self.time[1:] >= self.time[:-1]):
            return self
        return self.take(np.argsort(self.time, kind="stable"))


class SortedRows:
    """A merge sort over runs that are each in order. Rows of one time keep their order."""

    def __init__(self) -> None:
        self._runs: list[Rows] = []
        self._bytes = 0
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def __len__(self) -> int:
        return sum(len(run.time) for run in self._runs)

    def add(self, run: Rows) -> None:
        """Take a run that is in order."""
        if len(run.time):
            self._bytes += sum(column.nbytes for column in run)
            self._runs.append(self._spill(run) if self._bytes > MEMORY_BYTES else run)

    def close(self) -> None:
        """Give back the memory and the disk space."""
        self._runs = []
        if self._folder:
            self._folder.cleanup()

    def __iter__(self) -> Iterator[Rows]:
        runs = self._runs
        if all(a.time[-1] <= b.time[0] for a, b in zip(runs, runs[1:], strict=False)):
            yield from runs
            return
        marks = np.sort(np.concatenate([run.time[::_ROWS_PER_RUN] for run in runs]))
        step = max(BATCH_ROWS // _ROWS_PER_RUN, len(runs))
        starts = [0] * len(runs)
        for limit in np.unique(marks[step::step]):
            # Rows at the limit itself are in order already, however many they are.
            yield from _merge(self._advance(starts, limit, "left"))
            yield from self._advance(starts, limit, "right")
        yield from _merge(
            [r.cut(start, len(r.time)) for r, start in zip(runs, starts, strict=True)]
        )

    def _advance(self, starts: list[int], limit: Any, side: Any) -> list[Rows]:
        parts = []
        for place, run in enumerate(self._runs):
            stop = int(np.searchsorted(run.time, limit, side))
            if stop > starts[place]:
                parts.append(run.cut(starts[place], stop))
                starts[place] = stop
        return parts

    def _spill(self, run: Rows) -> Rows:
        """Write a run out, and map it back: the system then keeps in memory only what fits."""
        self._folder = self._folder or tempfile.TemporaryDirectory(
            prefix="shoal-sort-", ignore_cleanup_errors=True
        )
        path = str(Path(self._folder.name, f"{len(self._runs)}.arrow"))
        batch = pa.record_batch(run._asdict())
        with pa.OSFile(path, "wb") as file, pa.ipc.new_file(file, batch.schema) as writer:
            writer.write_batch(batch)
        with pa.memory_map(path) as mapped:
            columns = pa.ipc.open_file(mapped).get_batch(0).columns
        return Rows(*(c if c.type == pa.string() else c.to_numpy() for c in columns))


def _merge(parts: list[Rows]) -> Iterator[Rows]:
    if parts := [part for part in parts if len(part.time)]:
        times, sources, targets = zip(*parts, strict=True)
        ends = same_kind([join_ids(list(sources)), join_ids(list(targets))])
        yield Rows(np.concatenate(times), *ends).in_order()
