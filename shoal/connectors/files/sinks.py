"""Results as CSV, JSON Lines or Parquet."""

import os
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from shoal.connectors.files.cells import label_rows, text_cell
from shoal.connectors.files.output import Target, growing, is_stream, replacing, suffix
from shoal.errors import ShoalError
from shoal.state.partition import Partition
from shoal.stream.messages import CONFIDENCE_DIGITS, encode, records
from shoal.stream.protocols import Sink, Snapshot

FORMATS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".parquet": "parquet"}
FORMATS |= {".pq": "parquet", ".tsv": "tsv"}
# Rows in a Parquet row group: large enough to compress well, small enough to hold.
_GROUP_ROWS = 1 << 18
_GROUP_PARTS = 1 << 14


def format_of(path: Target) -> str:
    """The format that a file's name asks for: CSV unless it says otherwise."""
    return FORMATS.get(suffix(path), "csv")


def file_sink(path: Target, format: str | None = None, resumable: bool = False) -> Sink:
    """The sink for a format, which by default is the one that the name asks for."""
    format = format or format_of(path)
    if format == "parquet":
        return ParquetSink(path, resumable)
    if format == "jsonl":
        return JsonLinesSink(path, resumable)
    return CsvSink(path, resumable, separator="\t" if format == "tsv" else ",")


class FileSink(Sink):
    """Bytes into a file, or into standard output for None or "-".

    By default the file appears only once the run is complete. If `resumable`, as in the daemon,
    it grows in place, and after a restart is cut back to the checkpoint, so nothing repeats.
    """

    header = b""

    def __init__(self, path: Target, resumable: bool = False) -> None:
        self.path, self._resumable = path, resumable
        self._file: Any = None
        self._opened: AbstractContextManager[Any] | None = None
        self._has_rows = False

    def open(self, position: Any) -> None:
        self._opened = growing(self.path, position) if self._resumable else replacing(self.path)
        self._file = self._opened.__enter__()
        self._durable = self._resumable and not is_stream(self.path)
        size = self._file.tell() if self._durable else 0
        self._has_rows = size > len(self.header)
        if not size:
            self._file.write(self.header)

    def flush(self) -> None:
        self._file.flush()

    def position(self) -> int | None:
        self.flush()
        if not self._durable:
            return None
        os.fsync(self._file.fileno())
        return int(self._file.tell())

    def close(self, complete: bool) -> None:
        if opened := self._opened:
            self._opened = None
            failure = None if complete else ShoalError("the run did not complete")
            opened.__exit__(type(failure) if failure else None, failure, None)

    def _labels(self, snapshot: Snapshot) -> list[Partition]:
        parts = label_parts(snapshot, retract=self._has_rows)
        self._has_rows |= bool(parts)
        return parts


class CsvSink(FileSink):
    """Rows of time, node, community and confidence. If `keyed`, the graph's key follows."""

    columns: tuple[str, ...] = ("time", "node", "community", "confidence")

    def __init__(
        self, path: Target, resumable: bool = False, keyed: bool = False, separator: str = ","
    ) -> None:
        super().__init__(path, resumable)
        self._keyed, self._separator = keyed, separator
        self.header = (separator.join([*self.columns, *["key"] * keyed]) + "\n").encode()

    def write(self, snapshot: Snapshot) -> None:
        for labels in self._labels(snapshot):
            self._file.write(label_rows(labels, self._separator, *self._margins(snapshot)))

    def _margins(self, snapshot: Snapshot) -> tuple[str, str]:
        """What stands before and after the cells of each of a snapshot's rows."""
        key = self._separator + text_cell(snapshot.key or "") if self._keyed else ""
        return f"{snapshot.time}{self._separator}", key


class EventsSink(CsvSink):
    """A CSV row for each birth, death, merge and split. Spaces separate the items of a list."""

    columns = ("time", "kind", "before", "after", "sizes_before", "sizes_after")

    def write(self, snapshot: Snapshot) -> None:
        for event in snapshot.update.events:
            lists = (" ".join(map(str, getattr(event, name))) for name in self.columns[2:])
            before, after = self._margins(snapshot)
            self._file.write(
                f"{before}{self._separator.join([event.kind, *lists])}{after}\n".encode()
            )


class JsonLinesSink(FileSink):
    """The records of the Kafka sink, one on each line: labels, events and parameters."""

    def write(self, snapshot: Snapshot) -> None:
        self._file.write(b"\n".join([*records(snapshot), b""]))


class ParquetSink(FileSink):
    """The rows of the CSV sink. Ids are text, and times are float64 seconds."""

    def open(self, position: Any) -> None:
        import pyarrow.parquet

        if self._resumable:
            raise ShoalError(f"{self.path}: Parquet cannot be resumed. Use CSV or JSON Lines")
        super().open(position)
        self._parts: list[tuple[float, Partition]] = []
        self._rows = 0
        self._writer = pyarrow.parquet.ParquetWriter(self._file, label_table([]).schema)

    def write(self, snapshot: Snapshot) -> None:
        for labels in self._labels(snapshot):
            self._parts.append((snapshot.time, labels))
            self._rows += len(labels)
        if self._rows >= _GROUP_ROWS or len(self._parts) >= _GROUP_PARTS:
            self._write_group()

    def close(self, complete: bool) -> None:
        whole = False
        try:
            with self._writer:
                if complete:
                    self._write_group()
            whole = complete
        finally:
            super().close(whole)

    def _write_group(self) -> None:
        self._writer.write_table(label_table(self._parts))
        self._parts, self._rows = [], 0


def label_parts(snapshot: Snapshot, retract: bool) -> list[Partition]:
    """A snapshot's rows. Once labels have been written, `retract` gives forgotten nodes -1."""
    gone, parts = snapshot.update.forgotten, [snapshot.labels] if len(snapshot.labels) else []
    if retract and len(gone):
        parts.insert(0, Partition(gone, np.full(len(gone), -1), np.full(len(gone), np.nan)))
    return parts


def label_columns(parts: list[tuple[Any, Partition]]) -> dict[str, np.ndarray]:
    """Labels with their times, end to end, as the four columns."""
    times, labels = [time for time, _ in parts], [part for _, part in parts]
    return {
        "time": np.repeat(np.array(times), np.array([len(part) for part in labels], np.int64)),
        "node": np.concatenate([np.empty(0, np.int64), *(p.nodes for p in labels)]),
        "community": np.concatenate([np.empty(0, np.int64), *(p.labels for p in labels)]),
        "confidence": np.concatenate([np.empty(0, np.float32), *(p.confidence for p in labels)]),
    }


def label_table(parts: list[tuple[Any, Partition]]) -> Any:
    """The four columns as an Arrow table, with the same types whatever the rows."""
    import pyarrow as pa

    time, nodes, community, confidence = label_columns(parts).values()
    names = list(map(str, nodes.tolist())) if nodes.dtype == object else nodes
    return pa.table(
        {
            "time": time.astype(np.float64),
            "node": pa.array(names).cast(pa.string()),
            "community": community,
            "confidence": pa.array(
                confidence.astype(float).round(CONFIDENCE_DIGITS), mask=np.isnan(confidence)
            ),
        }
    )


def write_labels(
    path: Target, parts: list[tuple[Any, Partition]], format: str | None = None
) -> None:
    """Write finished partitions, each with its time. Where that is None, the column is left out."""
    format = format or format_of(path)
    timed = not parts or parts[0][0] is not None
    with replacing(path) as file:
        if format in ("csv", "tsv"):
            separator = "\t" if format == "tsv" else ","
            file.write((separator.join(CsvSink.columns[not timed :]) + "\n").encode())
            for time, labels in parts:
                file.write(label_rows(labels, separator, f"{time}{separator}" if timed else ""))
            return
        table = label_table(parts).select(CsvSink.columns[not timed :])
        if format == "parquet":
            import pyarrow.parquet

            pyarrow.parquet.write_table(table, file)
        else:
            for batch in table.to_batches(_GROUP_ROWS):
                file.writelines(encode(row) + b"\n" for row in batch.to_pylist())
