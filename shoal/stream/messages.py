"""A snapshot as JSON records, the same in a topic and in a JSON Lines file."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from shoal.stream.protocols import Snapshot

# Brokers refuse a little over a million bytes by default; this leaves room for key and headers.
RECORD_BYTES = 900_000

# Confidence is an estimate: more digits would be bytes without meaning.
CONFIDENCE_DIGITS = 4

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
        yield from _fitted({"type": "labels", **head}, label_columns(labels), limit)
    if len(update.forgotten):
        yield from _fitted({"type": "forgotten", **head}, {"nodes": text(update.forgotten)}, limit)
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
        yield from _fitted({"type": "events", **head}, {"events": list(update.events)}, limit)
        record = encode({**closing, "events": []})
    yield record


def label_columns(labels: Any) -> dict[str, list[Any]]:
    """A partition's columns as JSON values."""
    return {
        "nodes": text(labels.nodes),
        "communities": labels.labels.tolist(),
        "confidence": labels.confidence.astype(np.float64).round(CONFIDENCE_DIGITS).tolist(),
    }


def text(ids: np.ndarray) -> list[str]:
    return list(map(str, ids.tolist()))


def _fitted(head: dict[str, Any], lists: dict[str, list[Any]], limit: int) -> Iterator[bytes]:
    record = encode(head | lists)
    count = len(next(iter(lists.values())))
    if len(record) <= limit or count == 1:
        yield record
        return
    step = max(count // (len(record) // limit + 2), 1)
    for start in range(0, count, step):
        part = {name: values[start : start + step] for name, values in lists.items()}
        yield from _fitted(head, part, limit)
