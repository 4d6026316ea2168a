"""A snapshot as JSON records, the same in a topic and in a JSON Lines file."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from shoal.state.partition import Partition
from shoal.stream.protocols import Rejected, Snapshot
from shoal.stream.update import Event

# Brokers refuse a little over a million bytes by default; this leaves room for key and headers.
RECORD_BYTES = 900_000

# Confidence is an estimate: more digits would be bytes without meaning.
CONFIDENCE_DIGITS = 4
EVIDENCE_DIGITS = 2

# A dead letter shows this much of its record. Its offset leads to the rest.
EXCERPT_BYTES = 1_024

_EVENT_FIELDS = ("kind", "before", "after", "sizes_before", "sizes_after", "revised")

encode = msgspec.json.Encoder(enc_hook=lambda value: value.tolist()).encode


def records(snapshot: Snapshot, limit: int = RECORD_BYTES) -> Iterator[bytes]:
    """The `labels` records, the `forgotten` records, and the `snapshot` record that closes them.

    Ids are text, and a confidence of NaN is null. Lists are cut to fit in `limit` bytes.
    """
    update, head = snapshot.update, _head(snapshot)
    for level, labels in snapshot.by_level():
        if len(labels):
            start = {"type": "labels", **head, **_present(level=level)}
            yield from fitted(start, label_columns(labels), limit)
    if len(update.forgotten):
        gone = _names(update.forgotten, update.forgotten_side)
        yield from fitted({"type": "forgotten", **head}, gone, limit)
    room = limit - len(encode({"type": "events", **head, "events": []}))
    events = [part for event in update.events for part in _event_parts(event, room)]
    closing = {
        "type": "snapshot",
        **head,
        "edges": update.edges,
        "late": snapshot.late,
        "changed": len(update.changed),
        "levels": update.levels,
        "main": update.main,
        **_present(
            level=snapshot.level, ignored=update.ignored or None, complete=snapshot.complete or None
        ),
        "events": events,
        "parameters": update.parameters,
    }
    record = encode(closing)
    if len(record) > limit and events:
        yield from fitted({"type": "events", **head}, {"events": events}, limit)
        record = encode({**closing, "events": []})
    yield record


def node_records(snapshot: Snapshot) -> Iterator[tuple[bytes, bytes | None]]:
    """A key and a value for each label that changed, and a tombstone for each that is no more."""
    head, update = _head(snapshot), snapshot.update

    def key(node: str, side: str | None, level: int | None) -> bytes:
        parts = [part for part in (snapshot.key, side, node, level) if part is not None]
        return node.encode() if len(parts) == 1 else encode(parts)

    changes = snapshot.changes or snapshot.by_level()
    for level, labels in changes:
        columns = label_columns(labels)
        rows = zip(columns["nodes"], columns["communities"], columns["confidence"], strict=True)
        ended = level is not None and level >= update.levels
        for (node, community, confidence), side in zip(rows, _sides(labels.side), strict=False):
            fields = {"node": node, **_present(side=side, level=level), "community": community}
            value = None if ended else encode(head | fields | {"confidence": confidence})
            yield key(node, side, level), value
    for node, side in zip(text(update.forgotten), _sides(update.forgotten_side), strict=False):
        yield from ((key(node, side, level), None) for level, _ in changes)


def event_records(snapshot: Snapshot, limit: int = RECORD_BYTES) -> Iterator[bytes]:
    """A record for each event, or several if its members do not fit in one."""
    head = _head(snapshot)
    for event in snapshot.update.events:
        yield from (encode(head | part) for part in _event_parts(event, limit - len(encode(head))))


def event_fields(event: Event) -> dict[str, Any]:
    """An event as JSON values."""
    fields = {name: getattr(event, name) for name in _EVENT_FIELDS}
    fields["evidence"] = round(float(event.evidence), EVIDENCE_DIGITS)
    members = {"members": list(map(str, event.members))}
    return fields | members | _present(member_sides=event.member_sides)


def dead_letter(record: Rejected) -> bytes:
    """Where a bad record is, why it is bad, and how it starts."""
    excerpts = {
        name: None if data is None else data[:EXCERPT_BYTES].decode(errors="backslashreplace")
        for name, data in (("key", record.key), ("value", record.value))
    }
    place = {"topic": record.topic, "partition": record.partition, "offset": record.offset}
    return encode({**place, "reason": record.reason[:EXCERPT_BYTES], **excerpts})


def label_columns(labels: Partition) -> dict[str, list[Any]]:
    """A partition's columns as JSON values."""
    return {
        **_names(labels.nodes, labels.side),
        "communities": labels.labels.tolist(),
        "confidence": labels.confidence.astype(np.float64).round(CONFIDENCE_DIGITS).tolist(),
    }


def text(ids: np.ndarray) -> list[str]:
    return list(map(str, ids.tolist()))


def fitted(head: dict[str, Any], lists: dict[str, list[Any]], limit: int) -> Iterator[bytes]:
    """Records that each have the head and a stretch of the aligned lists, within `limit` bytes."""
    record = encode(head | lists)
    count = len(next(iter(lists.values())))
    if len(record) <= limit or count == 1:
        yield record
        return
    step = max(count // (len(record) // limit + 2), 1)
    for start in range(0, count, step):
        part = {name: values[start : start + step] for name, values in lists.items()}
        yield from fitted(head, part, limit)


def _event_parts(event: Event, limit: int) -> Iterator[dict[str, Any]]:
    """If its members do not fit, an event is repeated with a stretch of them in each part."""
    fields = event_fields(event)
    if not event.members or len(encode(fields)) <= limit:
        yield fields
        return
    lists = {name: list(fields.pop(name)) for name in list(fields) if name.startswith("member")}
    widest = dict.fromkeys(("part", "parts"), len(event.members))
    parts = list(fitted(fields | widest, lists, limit))
    for number, part in enumerate(parts):
        yield msgspec.json.decode(part) | {"part": number, "parts": len(parts)}


def _head(snapshot: Snapshot) -> dict[str, Any]:
    return {"time": snapshot.time, **_present(key=snapshot.key)}


def _names(ids: np.ndarray, side: np.ndarray | None) -> dict[str, list[Any]]:
    return {"nodes": text(ids)} | ({} if side is None else {"sides": side.tolist()})


def _sides(side: np.ndarray | None) -> Iterable[str | None]:
    return repeat(None) if side is None else side.tolist()


def _present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
