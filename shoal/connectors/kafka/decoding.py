"""Records into batches of edges. A record that is not edges is rejected alone, with the reason."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from time import time
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from shoal.connectors.kafka import arrow, debezium, paths
from shoal.connectors.kafka.columns import Batcher, Columns
from shoal.connectors.kafka.registry import Registry, is_framed
from shoal.connectors.kafka.settings import ROLES, Fields, Format, Limits, Malformed
from shoal.stream.durations import parse_duration
from shoal.stream.protocols import Batch, Rejected

# RecursionError is msgspec's answer to JSON nested so deep that the stack runs out.
_FAULTS = (Malformed, msgspec.DecodeError, UnicodeError, RecursionError)

# Decoded messages take ten times their bytes, so no more than this many are decoded at once.
BYTES_AT_ONCE = 4 << 20


class Reading(NamedTuple):
    """How a source's records are to be read."""

    fields: Fields = Fields()
    limits: Limits = Limits()
    format: Format = "auto"
    registry: Registry | None = None
    lasting: bool = False


class Decoded(NamedTuple):
    """Consecutive records and their edges. `batch.records` has a start for each."""

    records: Sequence[Any]
    batch: Batch


class Decoder:
    """What a record gives depends only on it and on those before it, so a replay agrees."""

    def __init__(self, reading: Reading) -> None:
        fields, self._limits, self._format, self._registry, lasting = reading
        self.logs: dict[int, debezium.Log] = defaultdict(debezium.Log)
        self._changes = None
        if self._format == "debezium":
            fields = debezium.row_fields(fields)
            self._changes = debezium.Changes(fields, self._read_key)
        self._names = {role: fields.names(role) for role in ROLES}
        members = [name for names in self._names.values() for name in names]
        plain = [name for name in self._names["edges"] if "." not in name]
        pairs = dict.fromkeys(plain, list[tuple[Any, ...]] | None)
        self._json = paths.json_reader(
            [*members, *(debezium.MEMBERS if self._changes else ())], **pairs
        )
        self._batcher = Batcher(fields, self._limits, lasting)
        # A shorter record can pass neither limit: an edge takes six bytes or more.
        self._safe_bytes = min(self._limits.batch_bytes, 6 * self._limits.batch_edges)
        self._future_ms = parse_duration(self._limits.future) // 1000

    def prepare(self, records: Sequence[Any]) -> None:
        """Get what decoding these needs. Raises `Interrupted` while the registry is down."""
        if self._registry:
            keys = [record.key for record in records] if self._changes else []
            self._registry.fetch([record.value for record in records] + keys)

    def decode(self, records: Sequence[Any], lane: int) -> Iterator[Decoded | Rejected]:
        """The edges of one partition's records, in order."""
        values = [record.value for record in records]
        sizes = list(map(len, filter(None, values)))
        if len(records) > 1 and sum(sizes) > BYTES_AT_ONCE:
            yield from self.decode(records[: len(records) // 2], lane)
            yield from self.decode(records[len(records) // 2 :], lane)
            return
        messages = self._parse_all(values, max(sizes, default=0))
        if self._changes:
            yield from self._decode_changes(self._changes, records, messages, lane)
            return
        start = 0
        for stop in [n for n, message in enumerate(messages) if type(message) is not dict]:
            yield from self._decode_messages(records[start:stop], messages[start:stop], lane)
            start = stop + 1
            if arrow.is_stream(values[stop]) and self._format == "auto":
                yield from self._decode_arrow(records[stop], lane)
            else:
                reason = messages[stop] or "a tombstone: the record has no value"
                yield reject(records[stop], lane, reason)
        yield from self._decode_messages(records[start:], messages[start:], lane)

    def _parse_all(self, values: list[Any], longest: int) -> list[Any]:
        """For each value a dict, None for a tombstone, or the reason why it is neither."""
        if longest <= self._safe_bytes and not self._registry:
            try:
                return list(map(self._json, values))
            except (*_FAULTS, TypeError):
                pass
        return list(map(self._parse, values))

    def _parse(self, value: bytes | None) -> Any:
        if value is None:
            return None
        try:
            if len(value) > self._safe_bytes and not arrow.is_stream(value):
                self._limits.check_bytes(len(value))
                self._limits.check_batch(0 if is_framed(value) else value.count(b"[") - 1)
            if not is_framed(value):
                if self._format in ("avro", "protobuf"):
                    return "it does not start with a schema's id"
                return self._json(value)
            if not self._registry:
                return "not JSON: it seems to start with a schema's id. Give source.schema_registry"
            message = self._registry.read(value)
        except (Malformed, msgspec.ValidationError) as fault:
            return str(fault)
        except _FAULTS as fault:
            return f"not JSON: {fault}"
        return message if type(message) is dict else "its schema is not that of a record"

    def _read_key(self, key: bytes) -> dict[str, Any] | None:
        message = self._parse(key)
        return message if type(message) is dict else None

    def _decode_messages(
        self, records: Sequence[Any], messages: list[Any], lane: int
    ) -> Iterator[Decoded | Rejected]:
        columns = {role: paths.column(messages, names) for role, names in self._names.items()}
        return self._batches(records, columns, lane)

    def _decode_changes(
        self, changes: debezium.Changes, records: Sequence[Any], events: list[Any], lane: int
    ) -> Iterator[Decoded | Rejected]:
        log, now, start = self.logs[lane], int(time() * 1000), 0
        rows: list[debezium.Row] = []
        for place, (record, event) in enumerate(zip(records, events, strict=True)):
            fault = event if type(event) is str else None
            if not fault:
                latest = (record.timestamp if 0 < record.timestamp < now else now) + self._future_ms
                try:
                    rows.append(changes.row(event, record, log, latest))
                    fault = rows[-1][2]
                except Malformed as error:
                    fault = str(error)
            if fault:
                yield from self._batches_of_rows(records[start : start + len(rows)], rows, lane)
                yield reject(record, lane, fault)
                rows, start = [], place + 1
        yield from self._batches_of_rows(records[start:], rows, lane)

    def _batches_of_rows(
        self, records: Sequence[Any], rows: list[debezium.Row], lane: int
    ) -> Iterator[Decoded | Rejected]:
        columns: Columns = dict.fromkeys(ROLES, [None] * len(rows))
        columns |= {"time": [row[0] for row in rows], "edges": [row[1] for row in rows]}
        return self._batches(records, columns, lane)

    def _batches(
        self, records: Sequence[Any], columns: Columns, lane: int
    ) -> Iterator[Decoded | Rejected]:
        """All are checked at once, and then by halves until those at fault stand alone."""
        if not records:
            return
        try:
            batch = self._batcher.of_messages(columns, records)
        except Malformed as fault:
            if len(records) == 1:
                yield reject(records[0], lane, f"{fault}{self._hint(records[0].value)}")
                return
        else:
            yield Decoded(records, batch._replace(lane=lane))
            return
        for half in (slice(len(records) // 2), slice(len(records) // 2, None)):
            part = {role: values[half] for role, values in columns.items()}
            yield from self._batches(records[half], part, lane)

    def _hint(self, value: bytes | None) -> str:
        change = not self._changes and value and b'"after"' in value and b'"op"' in value
        return "; for Debezium's events, set source.format to debezium" if change else ""

    def _decode_arrow(self, record: Any, lane: int) -> Iterator[Decoded | Rejected]:
        try:
            batch = self._batcher.of_arrow(record)._replace(lane=lane)
        except (Malformed, pa.ArrowException, OSError, UnicodeError) as fault:
            yield reject(record, lane, f"a bad Arrow batch: {fault}")
            return
        impossible = self._batcher.impossible(batch.time, record.timestamp)
        if count := np.count_nonzero(impossible):
            rows = f"{count} of its {len(batch.time)} rows, left out while the others were used,"
            yield reject(record, lane, f"the time in {rows} {self._batcher.why_impossible()}")
            batch = batch.take(np.flatnonzero(~impossible))
        if len(batch.time):
            yield Decoded([record], batch)


def reject(record: Any, lane: int, reason: str) -> Rejected:
    place = record.topic, record.partition
    return Rejected(lane, record.offset, reason, record.value, record.key, *place)
