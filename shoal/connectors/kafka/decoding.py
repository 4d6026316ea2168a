"""Records into columns of edges. A record that is not edges is rejected alone, with the reason."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from shoal.connectors.kafka import arrow
from shoal.connectors.kafka.settings import Fields, Limits, Malformed
from shoal.state.columns import BadValue, as_ids, same_kind
from shoal.stream.durations import SECOND, TIME_LIMIT, UNITS, format_duration, parse_duration
from shoal.stream.protocols import Batch, Rejected

Id = str | int

# RecursionError is msgspec's answer to JSON nested thousands deep.
_FAULTS = (Malformed, msgspec.DecodeError, UnicodeError, RecursionError)


class Decoder:
    """What a record gives depends on that record alone, so a replay rejects the same ones."""

    def __init__(self, fields: Fields, limits: Limits) -> None:
        self._fields = fields
        self._limits = limits
        self._unit = UNITS[fields.time_unit]
        self._future = parse_duration(limits.future)
        members: list[Any] = [
            ("time", int | float | str),
            ("source", Id | None, None),
            ("target", Id | None, None),
            ("edges", list[tuple[Id, Id]] | None, None),
        ]
        names = {member[0]: getattr(fields, member[0]) for member in members}
        message = msgspec.defstruct("Message", members, rename=names, gc=False)
        self._parse: Callable[[bytes], Any] = msgspec.json.Decoder(message).decode

    def decode(
        self, records: Sequence[Any], lane: int, key: str | None = None
    ) -> Iterator[Batch | Rejected]:
        """The edges of one partition's records, in order.

        All are decoded as JSON at once. If that fails they are halved, until Arrow batches and
        the records at fault stand alone.
        """
        if len(records) == 1 and arrow.is_stream(records[0].value):
            yield from self._arrow(records[0], lane, key)
            return
        try:
            batch = Batch(*self._json_columns(records), lane, key)
        except _FAULTS as fault:
            if len(records) == 1:
                yield reject(records[0], _explain(fault))
                return
        else:
            if len(batch.time):
                yield batch
            return
        half = len(records) // 2
        yield from self.decode(records[:half], lane, key)
        yield from self.decode(records[half:], lane, key)

    def _json_columns(self, records: Sequence[Any]) -> tuple[np.ndarray, Any, Any]:
        try:
            messages = list(map(self._parse, [record.value for record in records]))
        except TypeError:
            raise Malformed("a tombstone: the record has no value") from None
        numbers = [message.time for message in messages]
        if str in set(map(type, numbers)):
            numbers = [self._read_time(n) if isinstance(n, str) else n for n in numbers]
        try:
            time = self._microseconds(np.array(numbers, np.float64))
        except OverflowError:
            raise Malformed("the time is out of range") from None
        written = np.array([record.timestamp for record in records], np.int64)
        if self._impossible(time, written).any():
            raise Malformed(f"the time {messages[0].time} {self._why_impossible()}")
        if [message.edges for message in messages].count(None) == len(messages):
            sources = [message.source for message in messages]
            targets = [message.target for message in messages]
        else:
            groups = [[(m.source, m.target)] if m.edges is None else m.edges for m in messages]
            counts = list(map(len, groups))
            self._limits.check_batch(max(counts))
            time = np.repeat(time, counts)
            sources = [edge[0] for group in groups for edge in group]
            targets = [edge[1] for group in groups for edge in group]
        ids = [self._ids(sources, self._fields.source), self._ids(targets, self._fields.target)]
        source, target = same_kind(ids)
        return time, source, target

    def _ids(self, values: list[Any], name: str) -> Any:
        try:
            ids = as_ids(values, name)
        except BadValue:
            raise Malformed(f"`{name}` is missing or null") from None
        if not isinstance(ids, np.ndarray):
            self._limits.check_ids(arrow.lengths(ids), name)
        return ids

    def _arrow(self, record: Any, lane: int, key: str | None) -> Iterator[Batch | Rejected]:
        try:
            times, source, target = arrow.read(record.value, self._fields, self._limits)
        except (Malformed, pa.ArrowException, OSError, UnicodeError) as fault:
            yield reject(record, f"a bad Arrow batch: {fault}")
            return
        time = self._microseconds(times)
        impossible = self._impossible(time, record.timestamp)
        if count := np.count_nonzero(impossible):
            rows = f"{count} of its {len(time)} rows, left out while the others were used,"
            yield reject(record, f"the time in {rows} {self._why_impossible()}")
            kept = np.flatnonzero(~impossible)
            time, source, target = time[kept], source.take(kept), target.take(kept)
        if len(time):
            yield Batch(time, source, target, lane, key)

    def _read_time(self, text: str) -> float:
        try:
            return float(text)
        except ValueError:
            pass
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            raise Malformed(f"the time {text[:40]!r} is not a number or an ISO 8601 date") from None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * (SECOND / self._unit)

    def _microseconds(self, times: np.ndarray) -> np.ndarray:
        """Times out of range, and NaN, become TIME_LIMIT."""
        unit = self._unit
        if times.dtype.kind == "M":
            name, _ = np.datetime_data(times.dtype)
            times = times.view(np.int64)
            times, unit = (times // 1000, 1) if name == "ns" else (times, UNITS[name])
        bound = TIME_LIMIT // unit
        if len(times) and not -bound < times.min() <= times.max() < bound:
            valid = (-bound < times) & (times < bound)
            return np.where(valid, _scaled(np.where(valid, times, 0), unit), TIME_LIMIT)
        return _scaled(times, unit)

    def _impossible(self, time: np.ndarray, written_ms: Any) -> np.ndarray:
        """The record's own timestamp stands for the present: unlike the clock, it replays."""
        known = np.minimum(written_ms, TIME_LIMIT // 2000) * 1000 + self._future
        return time >= np.where(written_ms > 0, np.minimum(known, TIME_LIMIT), TIME_LIMIT)

    def _why_impossible(self) -> str:
        return (
            f"is out of range or over {format_duration(self._future)} after the record was written "
            f"(limits.future; source.fields.time_unit is {self._fields.time_unit})"
        )


def reject(record: Any, reason: str) -> Rejected:
    return Rejected(record.partition, record.offset, reason, record.value, record.key)


def _scaled(times: np.ndarray, unit: int) -> np.ndarray:
    if times.dtype.kind != "f":
        return times.astype(np.int64, copy=False) * unit
    whole = np.floor(times)
    return whole.astype(np.int64) * unit + np.rint((times - whole) * unit).astype(np.int64)


def _explain(fault: Exception) -> str:
    return (
        str(fault)
        if isinstance(fault, Malformed | msgspec.ValidationError)
        else f"not JSON: {fault}"
    )
