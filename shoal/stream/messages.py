"""A snapshot as JSON records, the same in a topic and in a JSON Lines file."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from shoal.state.partition import Partition
from shoal.stream.protocols import Rejected, Snapshot

# Brokers refuse a little over a million bytes by default; this leaves room for key and headers.
RECORD_BYTES = 900_000

# Confidence is an estimate: more digits would be bytes without meaning.
CONFIDENCE_DIGITS = 4

# A dead letter shows this much of its record. Its offset leads to the rest.
EXCERPT_BYTES = 1_024

encode = msgspec.json.Encoder(enc_hook=lambda value: value.tolist()).encode


def records(snapshot: Snapshot, limit: int = RECORD_BYTES) -> Iterator[bytes]:
    """The `labels` records, the `forgotten` records, and the `snapshot` record that closes them.

    Ids are text, and a confidence of NaN is null. Lists are cut to fit in `limit` bytes.
    """
    labels, update = snapshot.labels, snapshot.update
    head: dict[str, Any] = {"time": snapshot.time}
    if snapshot.key is not None:
        head["key"] = snapshot.key
    if len(labels):
        yield from fitted({"type": "labels", **head}, label_columns(labels), limit)
    if len(update.forgotten):
        yield from fitted({"type": "forgotten", **head}, {"nodes": text(update.forgotten)}, limit)
    closing = {
        "type": "snapshot",
        **head,
        "edges": update.edges,
        "late": snapshot.late,
        "changed": len(update.changed),
        "events": update.events,
        "parameters": update.parameters,
    }
    record = encode(closing)
    if len(record) > limit:
        yield from fitted({"type": "events", **head}, {"events": list(update.events)}, limit)
        record = encode({**closing, "events": []})
    yield record


def node_records(snapshot: Snapshot) -> Iterator[tuple[bytes, bytes | None]]:
    """A key and a value for each node that changed, and a tombstone for each one forgotten."""
    graph = snapshot.key
    head = {"time": snapshot.time} | ({} if graph is None else {"key": graph})

    def key(node: str) -> bytes:
        return node.encode() if graph is None else encode([graph, node])

    columns = label_columns(snapshot.update.changed).values()
    for node, community, confidence in zip(*columns, strict=True):
        fields = {"node": node, "community": community, "confidence": confidence}
        yield key(node), encode(head | fields)
    for node in text(snapshot.update.forgotten):
        yield key(node), None


def dead_letter(record: Rejected) -> bytes:
    """Where a bad record is, why it is bad, and how it starts."""
    excerpts = {
        name: None if data is None else data[:EXCERPT_BYTES].decode(errors="backslashreplace")
        for name, data in (("key", record.key), ("value", record.value))
    }
    place = {"partition": record.lane, "offset": record.offset}
    return encode({**place, "reason": record.reason[:EXCERPT_BYTES], **excerpts})


def label_columns(labels: Partition) -> dict[str, list[Any]]:
    """A partition's columns as JSON values."""
    return {
        "nodes": text(labels.nodes),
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
