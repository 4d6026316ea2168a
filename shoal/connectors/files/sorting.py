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

    time: Any
    source: Any
    target: Any
    weight: Any = None
    removed: Any = None
    key: Any = None
    """The graph of each row, as Arrow strings. This and the two before it may be None."""

    def take(self, rows: np.ndarray) -> Rows:
        return Rows(*(c if c is None else c.take(rows) for c in self))

    def cut(self, start: int, stop: int) -> Rows:
        return Rows(*(c if c is None else c[start:stop] for c in self))

    def in_order(self) -> Rows:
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
            self._bytes += sum(column.nbytes for column in run if column is not None)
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
        batch = pa.record_batch({k: c for k, c in run._asdict().items() if c is not None})
        with pa.OSFile(path, "wb") as file, pa.ipc.new_file(file, batch.schema) as writer:
            writer.write_batch(batch)
        with pa.memory_map(path) as mapped:
            batch = pa.ipc.open_file(mapped).get_batch(0)
        columns = zip(batch.column_names, batch.columns, strict=True)
        return Rows(**{k: c if c.type == pa.string() else np.asarray(c) for k, c in columns})


def join_rows(parts: list[Rows]) -> Rows:
    """Rows end to end. Where only some have a weight or an op, the others add a weight of 1."""

    def joined(name: str, default: Any = None) -> Any:
        columns = [getattr(part, name) for part in parts]
        if all(column is None for column in columns):
            return None
        pairs = zip(parts, columns, strict=True)
        return join_ids([np.full(len(part.time), default) if c is None else c for part, c in pairs])

    source, target = same_kind([joined("source"), joined("target")])
    rest = joined("weight", 1.0), joined("removed", False), joined("key")
    return Rows(joined("time"), source, target, *rest)


def _merge(parts: list[Rows]) -> Iterator[Rows]:
    if parts := [part for part in parts if len(part.time)]:
        yield join_rows(parts).in_order()
