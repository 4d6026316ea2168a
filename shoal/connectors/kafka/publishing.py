"""Edges into a topic, as the messages that the daemon reads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from kafka.errors import KafkaError

from shoal.connectors.kafka import arrow
from shoal.connectors.kafka.cluster import Cluster
from shoal.stream import messages
from shoal.stream.durations import SECOND, to_seconds

# Bytes sent and not yet acknowledged. The client itself would buffer without bound.
IN_FLIGHT_BYTES = 16 << 20

DELIVERY_MS = 30_000

Encoding = Callable[[np.ndarray, Any, Any, int], Iterator[tuple[int, bytes]]]
"""From times in microseconds, ids and a size limit to messages, each with the rows so far."""


def json_messages(
    time: np.ndarray, source: Any, target: Any, limit: int
) -> Iterator[tuple[int, bytes]]:
    """A batch for each distinct time. Ids are sent as text."""
    starts = [0, *(np.flatnonzero(np.diff(time)) + 1).tolist()]
    edges = list(zip(messages.text(source), messages.text(target), strict=True))
    for start, stop in zip(starts, [*starts[1:], len(time)], strict=True):
        head = {"time": to_seconds(int(time[start]))}
        for message in messages.fitted(head, {"edges": edges[start:stop]}, limit):
            yield stop, message


def arrow_messages(
    time: np.ndarray, source: Any, target: Any, limit: int
) -> Iterator[tuple[int, bytes]]:
    """Batches as large as fit. Times are seconds if all are whole, and timestamps otherwise."""
    times = time.view("datetime64[us]") if (time % SECOND).any() else time // SECOND
    row_bytes = (time.nbytes + source.nbytes + target.nbytes) / len(time)
    start, rows = 0, max(int(0.95 * limit / row_bytes), 1)
    while start < len(time):
        part = slice(start, min(start + rows, len(time)))
        message = arrow.write({"time": times[part], "source": source[part], "target": target[part]})
        if len(message) > limit and rows > 1:
            rows //= 2
        else:
            start = part.stop
            yield start, message


def publish(
    cluster: Cluster,
    topic: str,
    batches: Iterable[Any],
    encoding: Encoding = json_messages,
    key: str | None = None,
    progress: Callable[[int], None] = lambda rows: None,
) -> int:
    """Send batches of `time`, `source` and `target`, and return the number of messages.

    The topic is created if need be. Without a key the partitions take turns, so that each stays
    in order of time and none holds a window back.
    """
    cluster.ensure(topic)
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
    count = rows_before = in_flight = 0
    try:
        with cluster.errors(f"publishing to {topic}"):
            for batch in batches:
                for rows, message in encoding(batch.time, batch.source, batch.target, limit):
                    partition = None if key else count % partitions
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
