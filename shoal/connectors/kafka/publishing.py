"""Edges into a topic, as the messages that the daemon reads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from kafka.errors import KafkaError

from shoal.connectors.kafka import arrow
from shoal.connectors.kafka.cluster import Cluster
from shoal.stream import messages
from shoal.stream.durations import SECOND, to_seconds

# Bytes sent and not yet acknowledged. The client itself would buffer without bound.
IN_FLIGHT_BYTES = 16 << 20

DELIVERY_MS = 30_000

Encoding = Callable[[Any, int], Iterator[tuple[int, int, bytes]]]
"""From rows, as in a `Batch`, and a size limit to messages, each with its span of rows."""


def json_messages(rows: Any, limit: int) -> Iterator[tuple[int, int, bytes]]:
    """A batch for each distinct time. Ids are sent as text."""
    time, extras = rows.time, _extras(rows)
    starts = [0, *(np.flatnonzero(np.diff(time)) + 1).tolist()]
    if "op" in extras:
        extras = {"weight": np.ones(len(time), int)} | extras
    more = [column.tolist() for column in extras.values()]
    edges = list(zip(messages.text(rows.source), messages.text(rows.target), *more, strict=True))
    for start, stop in zip(starts, [*starts[1:], len(time)], strict=True):
        head = {"time": to_seconds(int(time[start]))}
        for message in messages.fitted(head, {"edges": edges[start:stop]}, limit):
            yield start, stop, message


def arrow_messages(rows: Any, limit: int) -> Iterator[tuple[int, int, bytes]]:
    """Batches as large as fit. Times are seconds if all are whole, and timestamps otherwise."""
    time = rows.time
    times = time.view("datetime64[us]") if (time % SECOND).any() else time // SECOND
    columns = {"time": times, "source": rows.source, "target": rows.target} | _extras(rows)
    row_bytes = sum(column.nbytes for column in columns.values()) / len(time)
    start, count = 0, max(int(0.95 * limit / row_bytes), 1)
    while start < len(time):
        part = slice(start, min(start + count, len(time)))
        message = arrow.write({name: column[part] for name, column in columns.items()})
        if len(message) > limit and count > 1:
            count //= 2
        else:
            yield start, part.stop, message
            start = part.stop


def _extras(rows: Any) -> dict[str, Any]:
    extras = {} if rows.weight is None else {"weight": rows.weight}
    if rows.removed is not None:
        extras["op"] = pa.array(["add", "remove"]).take(rows.removed.astype(np.int8))
    return extras


def publish(
    cluster: Cluster,
    topic: str,
    batches: Iterable[Any],
    encoding: Encoding = json_messages,
    key: str | None = None,
    progress: Callable[[int], None] = lambda rows: None,
) -> int:
    """Send batches of rows, and return the number of messages.

    The topic is created if need be. Without a key the partitions take turns, so that each stays
    in order of time and none holds a window back. The turn passes only when the time does, since
    changes to lasting edges that share a time must stay in order.
    """
    cluster.ensure(topic, {})
    partitions = cluster.require(topic).partitions
    raw_key = key.encode() if key else None
    limit = cluster.record_bytes(topic) - len(raw_key or b"")
    producer = cluster.producer(
        batch_size=min(limit, 256 << 10),
        linger_ms=10,
        request_timeout_ms=DELIVERY_MS // 2,
        delivery_timeout_ms=DELIVERY_MS,
    )
    waiting: deque[tuple[Any, int]] = deque()
    count = turn = rows_before = in_flight = 0
    last_time = None
    try:
        with cluster.errors(f"publishing to {topic}"):
            for batch in batches:
                for first, rows, message in encoding(batch, limit):
                    turn += bool(batch.time[first] != last_time)
                    partition, last_time = None if key else turn % partitions, batch.time[rows - 1]
                    future = producer.send(topic, message, raw_key, partition=partition)
                    waiting.append((future, len(message)))
                    count, in_flight = count + 1, in_flight + len(message)
                    while waiting and (in_flight > IN_FLIGHT_BYTES or waiting[0][0].is_done):
                        future, size = waiting.popleft()
                        future.get(2 * DELIVERY_MS / 1000)
                        in_flight -= size
                    progress(rows_before + rows)
                rows_before += len(batch.time)
            for future, _ in waiting:
                future.get(2 * DELIVERY_MS / 1000)
    finally:
        with suppress(KafkaError):
            producer.close(timeout=1)
    return count
