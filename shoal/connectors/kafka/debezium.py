"""Debezium's change events, wrapped or flattened, as changes to lasting edges."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from shoal.connectors.kafka import paths
from shoal.connectors.kafka.settings import Fields, Malformed

# Where an event may say when its change was committed, in milliseconds.
TIMES = ("source.ts_ms", "ts_ms", "__source_ts_ms", "__ts_ms")

MEMBERS = ("payload", "before", "after", "op", "__op", "__deleted", *TIMES)

_NO_OLD_ROW = (
    "it does not say which pair the row had. Set the table's REPLICA IDENTITY to FULL and do not "
    "flatten its events, or make the pair the key"
)

# What Debezium puts in the old row's NOT NULL columns when the database does not give them.
_BLANKS = (None, "", 0, "00000000-0000-0000-0000-000000000000")

Row = tuple[int, list[tuple[Any, ...]], str | None]
"""An event's time, its edges as [source, target, weight, op], and what it leaves in doubt."""


@dataclass(slots=True)
class Log:
    """What one partition's events have shown so far."""

    time: int = 0
    """The latest, in milliseconds. Times never go back, so that changes keep the log's order."""
    timed: bool = False
    """Whether events carry their time."""
    tells_deletes: bool = False
    """Whether a delete is an event, so that the tombstone after it says nothing new."""


def row_fields(fields: Fields) -> Fields:
    """The fields of the table's rows, whose times are in milliseconds."""

    def names(role: str) -> Any:
        found = (n.removeprefix("payload.").removeprefix("after.") for n in fields.names(role))
        return tuple(found) or None

    weight = fields.weight if fields.weight == "weight" else names("weight")
    return Fields(TIMES, names("source"), names("target"), None, weight, None, "ms")


class Changes:
    def __init__(self, fields: Fields, read_key: Callable[[bytes], Any]) -> None:
        self._source, self._target, self._weight, self._time = (
            paths.getter(fields.names(role)) for role in ("source", "target", "weight", "time")
        )
        self._read_key = read_key

    def row(self, event: dict[str, Any] | None, record: Any, log: Log, latest: int) -> Row:
        """What an event, or a tombstone for None, does. Times from `latest` on move no others."""
        if event is not None and "payload" in event:
            event = _unwrapped(event)
        if event is None:
            edges = [] if log.tells_deletes else [self._removal(None, record)]
            time, doubt = log.time if log.timed else record.timestamp, None
        else:
            edges, doubt = self._edges(event, record, log)
            time = self._time(event)
            log.timed = time is not None
            time = record.timestamp if time is None else time
            if type(time) is not int:
                raise Malformed(f"the time {time!r:.40} is not a whole number")
        if time < latest:
            time = log.time = time if time > log.time else log.time
        return time, edges, doubt

    def _edges(self, event: dict[str, Any], record: Any, log: Log) -> tuple[list[Any], str | None]:
        if "op" in event and ("after" in event or "before" in event or "ts_ms" in event):
            op, before, after = event["op"], event.get("before"), event.get("after")
            log.tells_deletes = True
        else:
            deleted = event.get("__deleted") in ("true", True) or event.get("__op") == "d"
            op = "d" if deleted else event.get("__op", "c")
            before, after = (event, None) if deleted else (None, event)
            log.tells_deletes |= deleted or "__deleted" in event
        if op == "m":  # A message in the database's log, which changes no row.
            return [], None
        if op == "d":
            removal = self._removal(before, record)
            return [removal], self._half_known(removal[:2], record)
        if op == "t":
            raise Malformed("the table was truncated, and its edges cannot be told from others")
        if op not in ("c", "r", "u") or not isinstance(after, dict):
            raise Malformed(f"it is no change event: its op is {op!r:.20}, and it needs a row")
        new, weight = (self._source(after), self._target(after)), self._weight(after)
        added = [new if weight is None else (*new, weight)]
        if op != "u":
            return added, None
        if old := self._pair(before):
            if old == new:
                return added, None
            return [(*old, None, "remove"), *(added if None not in new else ())], None
        doubtful = record.key is not None and not self._pair_in_key(record)
        return added, f"its new pair was added, but {_NO_OLD_ROW}" if doubtful else None

    def _removal(self, before: Any, record: Any) -> tuple[Any, ...]:
        if pair := self._pair(before) or self._pair_in_key(record):
            return (*pair, None, "remove")
        raise Malformed(f"it deletes a row, but {_NO_OLD_ROW}")

    def _pair(self, row: Any) -> tuple[Any, Any] | None:
        if not isinstance(row, dict):
            return None
        pair = self._source(row), self._target(row)
        return None if None in pair or (pair[0] in _BLANKS and pair[1] in _BLANKS) else pair

    def _half_known(self, pair: tuple[Any, ...], record: Any) -> str | None:
        """A doubt if the key has just one end, and the other may be a blank."""
        if any(end in _BLANKS for end in pair) and (key := self._key(record)):
            keyed = self._source(key), self._target(key)
            if keyed.count(None) == 1 and pair[keyed.index(None)] in _BLANKS:
                return f"it deletes a row, but perhaps {_NO_OLD_ROW}"
        return None

    def _pair_in_key(self, record: Any) -> tuple[Any, Any] | None:
        return self._pair(self._key(record))

    def _key(self, record: Any) -> Any:
        key = self._read_key(record.key) if record.key else None
        return key and _unwrapped(key)


def _unwrapped(message: dict[str, Any]) -> Any:
    """Without the schema that Kafka Connect's JSON converter may put around it."""
    if len(message) == 1 and isinstance(message.get("payload", 0), dict | None):
        return message["payload"]
    return message
