"""The fields of messages, checked and made into a batch of edges."""

from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from shoal.connectors.kafka import arrow, times
from shoal.connectors.kafka.settings import Fields, Limits, Malformed
from shoal.state.columns import BadValue, as_ids, as_removals, same_kind
from shoal.stream.durations import format_duration, parse_duration
from shoal.stream.protocols import Batch

Columns = dict[str, Any]
"""For each role, a list with a value or None for each message."""

_EDGE = ("source", "target", "weight", "op")


class Batcher:
    """Each method raises `Malformed` if any of the values is at fault."""

    def __init__(self, fields: Fields, limits: Limits, lasting: bool) -> None:
        self._fields, self._limits, self._lasting = fields, limits, lasting
        self._future = parse_duration(limits.future)

    def of_messages(self, columns: Columns, records: Sequence[Any]) -> Batch:
        """The batch has a start for each record, even for one without edges."""
        written = np.array([record.timestamp for record in records], np.int64)
        if not self._fields.names("time"):
            time = written * 1000
        elif None in columns["time"]:
            raise Malformed(f"{self._fields.shown('time')} is missing or null")
        else:
            time = times.of_values(columns["time"], self._fields.time_unit)
        if self.impossible(time, written).any():
            raise Malformed(f"the time {columns['time'][0]!s:.40} {self.why_impossible()}")
        starts = np.arange(len(time))
        if not _absent(columns["edges"]):
            counts, columns = self._spread(columns)
            time, starts = np.repeat(time, counts), np.cumsum(counts) - counts
        source, target = same_kind([self._ids(columns[role], role) for role in _EDGE[:2]])
        removed = None if _absent(columns["op"]) else self.removals(columns["op"])
        weight = self._weights(columns["weight"], removed)
        return Batch(time, source, target, weight=weight, removed=removed, records=starts)

    def of_arrow(self, record: Any) -> Batch:
        """The batch may have impossible times."""
        columns = arrow.read(record.value, self._fields, self._limits)
        if columns["time"] is None:
            time = np.full(len(columns["source"]), record.timestamp * 1000)
        else:
            time = times.of_array(columns["time"], self._fields.time_unit)
        weight = None if columns["weight"] is None else self._checked(columns["weight"])
        removed = None if columns["op"] is None else self.removals(columns["op"])
        ids, starts = (columns["source"], columns["target"]), np.zeros(1, np.int64)
        return Batch(time, *ids, weight=weight, removed=removed, records=starts)

    def impossible(self, time: Any, written_ms: Any) -> Any:
        return time >= times.latest(written_ms, self._future)

    def why_impossible(self) -> str:
        return (
            f"is out of range or over {format_duration(self._future)} after the record was written "
            f"(limits.future; source.fields.time_unit is {self._fields.time_unit})"
        )

    def removals(self, ops: Any) -> np.ndarray | None:
        try:
            removed = as_removals(ops)
        except BadValue as error:
            raise Malformed(
                f"the op {ops[error.row]!s:.40} is neither add nor remove. If the field means "
                "something else, set source.fields.op to null"
            ) from None
        if removed is not None and not self._lasting:
            raise Malformed("it removes an edge, which needs tracker.lasting")
        return removed

    def _spread(self, columns: Columns) -> tuple[list[int], Columns]:
        """A row for each edge. The weight and the op of a message hold for its edges with none."""
        groups = columns["edges"]
        if None in groups:
            rows = zip(groups, *(columns[role] for role in _EDGE), strict=True)
            groups = [[row[1:]] if row[0] is None else row[0] for row in rows]
        listed = set(map(type, groups)) == {list}
        edges: list[Any] = list(chain.from_iterable(groups)) if listed else [None]
        if not set(map(type, edges)) <= {tuple, list} or not set(map(len, edges)) <= {2, 3, 4}:
            raise Malformed(f"{self._fields.shown('edges')} must list [source, target, weight, op]")
        counts = list(map(len, groups))
        self._limits.check_batch(max(counts))
        found = [[edge[0] for edge in edges], [edge[1] for edge in edges]]
        for place in range(2, max(map(len, edges), default=0)):
            found.append([edge[place] if len(edge) > place else None for edge in edges])
        spread = dict(zip_longest(_EDGE, found, fillvalue=[None] * len(edges)))
        for role in _EDGE[2:]:
            if role == "weight" and not self._fields.names(role):
                spread[role] = [None] * len(edges)
            elif not _absent(columns[role]):
                shared = chain.from_iterable(
                    [v] * n for v, n in zip(columns[role], counts, strict=True)
                )
                spread[role] = [
                    s if own is None else own for own, s in zip(spread[role], shared, strict=True)
                ]
        return counts, spread  # type: ignore[return-value]

    def _ids(self, values: list[Any], role: str) -> Any:
        name = self._fields.shown(role)
        try:
            ids = as_ids(values, role)
        except BadValue as error:
            value = values[error.row]
            problem = "is missing or null" if value is None else f"is {value!r:.40}, and no id"
            raise Malformed(f"{name} {problem}") from None
        if not isinstance(ids, np.ndarray):
            self._limits.check_ids(arrow.lengths(ids), name)
        return ids

    def _weights(self, values: list[Any], removed: np.ndarray | None) -> np.ndarray | None:
        missing = values.count(None)
        if missing and self._fields.requires("weight"):
            lacking = np.array([value is None for value in values])
            if removed is None or (lacking & ~removed).any():
                raise Malformed(f"{self._fields.shown('weight')} is missing or null")
        if missing == len(values):
            return None
        try:
            if bool in set(map(type, values)):
                raise TypeError
            return self._checked(np.array([1.0 if v is None else float(v) for v in values]))
        except TypeError, ValueError, OverflowError:
            raise self._bad_weight(values[0]) from None

    def _checked(self, weights: np.ndarray) -> np.ndarray:
        if (bad := ~(weights >= 0) | np.isinf(weights)).any():
            raise self._bad_weight(weights[bad.argmax()])
        return weights.astype(np.float64, copy=False)

    def _bad_weight(self, value: Any) -> Malformed:
        return Malformed(
            f"the weight {value!s:.40} is not a finite number of at least 0. To ignore weights, "
            "set source.fields.weight to null"
        )


def _absent(values: list[Any]) -> bool:
    return values.count(None) == len(values)
