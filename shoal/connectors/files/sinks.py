"""Results as CSV, JSON Lines or Parquet."""

import os
from contextlib import AbstractContextManager
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from shoal.connectors.files.cells import any_cell, label_rows
from shoal.connectors.files.output import Target, growing, is_stream, replacing, suffix
from shoal.connectors.files.results import NO_LABELS, Labels, label_table, labels_of
from shoal.errors import ShoalError
from shoal.state.partition import Partition
from shoal.stream.messages import encode, records
from shoal.stream.protocols import Sink, Snapshot

FORMATS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".parquet": "parquet"}
FORMATS |= {".pq": "parquet", ".tsv": "tsv"}
_SEPARATORS = {"csv": ",", "tsv": "\t"}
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
    return CsvSink(path, resumable, _SEPARATORS[format])


class FileSink(Sink):
    """Bytes into a file, or into standard output for None or "-".

    By default the file appears only once the run is complete. If `resumable`, as in the daemon,
    it grows in place, and after a restart is cut back to the checkpoint, so nothing repeats.
    """

    def __init__(self, path: Target, resumable: bool = False) -> None:
        self.path, self._resumable = path, resumable
        self._file: Any = None
        self._opened: AbstractContextManager[Any] | None = None

    def open(self, position: Any) -> None:
        self._opened = growing(self.path, position) if self._resumable else replacing(self.path)
        self._file = self._opened.__enter__()
        self._durable = self._resumable and not is_stream(self.path)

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


class CsvSink(FileSink):
    """Rows of time, node, community and confidence. The first rows tell of side, level and key."""

    usual = NO_LABELS.names()

    def __init__(self, path: Target, resumable: bool = False, separator: str = ",") -> None:
        super().__init__(path, resumable)
        self._separator = separator
        self._header: list[str] = []

    def open(self, position: Any) -> None:
        super().open(position)
        self._header = []
        if self._durable and self._file.tell():
            self._file.seek(0)
            self._header = (
                self._file.readline().decode(errors="replace").strip().split(self._separator)
            )
            self._file.seek(0, os.SEEK_END)

    def write(self, snapshot: Snapshot) -> None:
        for labels in labels_of(snapshot, snapshot.by_level(), retract=bool(self._header)):
            if self._start(labels.names()) != labels.names():
                raise ShoalError(
                    f"{self.path} has the columns {', '.join(self._header)}, and this run writes "
                    f"{', '.join(labels.names())}. Write to another file"
                )
            self._file.write(label_rows(labels, self._separator))

    def close(self, complete: bool) -> None:
        try:
            if complete and self._opened and not self._resumable:
                self._start(self.usual)
        finally:
            super().close(complete)

    def _start(self, names: list[str]) -> list[str]:
        """The file's columns, which are these if it has none yet."""
        if not self._header:
            self._header = names
            self._file.write(f"{self._separator.join(names)}\n".encode())
        return self._header


class EventsSink(CsvSink):
    """A CSV row for each birth, death, merge and split. A resumed file keeps its columns."""

    usual = ["time", "kind", "before", "after", "sizes_before", "sizes_after"]
    usual += ["revised", "evidence", "members"]

    def write(self, snapshot: Snapshot) -> None:
        names = self._start(self.usual + ["key"] * (snapshot.key is not None))
        for event in snapshot.update.events:
            members: list[Any] = list(map(str, event.members))
            if event.member_sides is not None:
                members = list(zip(event.member_sides, members, strict=True))
            row = {name: " ".join(map(str, getattr(event, name))) for name in self.usual[2:6]}
            row |= {"time": str(snapshot.time), "kind": event.kind, "key": any_cell(snapshot.key)}
            row |= {"revised": any_cell(event.revised), "evidence": f"{event.evidence:.4g}"}
            row["members"] = any_cell(encode(members).decode())
            self._file.write(f"{self._separator.join(row.get(n, '') for n in names)}\n".encode())


class JsonLinesSink(FileSink):
    """The records of the Kafka sink, one on each line: labels, events and parameters."""

    def write(self, snapshot: Snapshot) -> None:
        self._file.write(b"\n".join([*records(snapshot), b""]))


class ParquetSink(FileSink):
    """The rows of the CSV sink. Ids are text, and times are float64 seconds."""

    def open(self, position: Any) -> None:
        if self._resumable:
            raise ShoalError(f"{self.path}: Parquet cannot be resumed. Use CSV or JSON Lines")
        super().open(position)
        self._parts: list[Labels] = []
        self._rows = 0
        self._writer: Any = None

    def write(self, snapshot: Snapshot) -> None:
        for labels in labels_of(snapshot, snapshot.by_level(), bool(self._writer or self._parts)):
            self._parts.append(labels)
            self._rows += len(labels.partition)
        if self._rows >= _GROUP_ROWS or len(self._parts) >= _GROUP_PARTS:
            self._write_group()

    def close(self, complete: bool) -> None:
        whole = False
        try:
            if complete and (self._parts or not self._writer):
                self._write_group()
            if self._writer:
                self._writer.close()
            whole = complete
        finally:
            super().close(whole)

    def _write_group(self) -> None:
        table = _for_a_file(label_table(self._parts))
        self._writer = self._writer or pyarrow.parquet.ParquetWriter(self._file, table.schema)
        self._writer.write_table(table)
        self._parts, self._rows = [], 0


def write_labels(
    path: Target, parts: list[tuple[Any, Partition]], format: str | None = None
) -> None:
    """Write finished partitions, each with its time. Where that is None, the column is left out."""
    labels = [Labels(*part) for part in parts] or [NO_LABELS]
    if not (separator := _SEPARATORS.get(format or format_of(path))):
        write_table(path, label_table(labels), format)
        return
    with replacing(path) as file:
        file.write(f"{separator.join(labels[0].names())}\n".encode())
        file.writelines(label_rows(part, separator) for part in labels)


def write_table(path: Target, table: pa.Table, format: str | None = None) -> None:
    """Write any table of results, in the format that the name asks for."""
    format, table = format or format_of(path), _for_a_file(table)
    rows = (row for batch in table.to_batches(_GROUP_ROWS) for row in batch.to_pylist())
    with replacing(path) as file:
        if format == "parquet":
            pyarrow.parquet.write_table(table, file)
        elif format == "jsonl":
            file.writelines(encode(row) + b"\n" for row in rows)
        else:
            join = _SEPARATORS[format].join
            file.write(f"{join(table.column_names)}\n".encode())
            file.writelines(f"{join(map(any_cell, row.values()))}\n".encode() for row in rows)


def _for_a_file(table: pa.Table) -> pa.Table:
    """With ids as text, null for NaN, and no more digits than a float32 has."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for name, column in columns.items():
        if name == "node":
            columns[name] = column.cast(pa.string())
        elif pa.types.is_floating(column.type):
            short = column.cast(pa.string()) if column.type == pa.float32() else column
            columns[name] = pc.if_else(pc.is_nan(column), None, short.cast(pa.float64()))
    return pa.table(columns)
