"""One consumer for all the partitions that this process reads."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

from kafka import TopicPartition, errors

from shoal.connectors.kafka.cluster import PATIENCE_MS, Cluster
from shoal.connectors.kafka.group import Watcher
from shoal.errors import ShoalError

log = logging.getLogger(__name__)

POLL_MS = 50

# Enough records to spread the cost of a decoding over, and few enough to stay in the cache.
POLL_RECORDS = 5_000

# At Python's default of 700 new objects, the garbage collector walks every poll's records over
# and over. A process that reads small records does better with a threshold above one poll's.
COLLECTOR_THRESHOLD = 10 * POLL_RECORDS

Start = Literal["earliest", "latest"] | int
"""Where to begin. A number is a record's timestamp, in milliseconds."""


class Reader:
    """`fetch` fills `inbox`."""

    def __init__(self, cluster: Cluster, topics: Sequence[str], group: str) -> None:
        self.cluster = cluster
        self.topics = {topic: cluster.require(topic) for topic in topics}
        self.inbox: dict[TopicPartition, list[Any]] = {}
        self._doing = f"reading {', '.join(topics)}"
        self._consumer = cluster.consumer(
            max_poll_records=POLL_RECORDS, max_partition_fetch_bytes=4 << 20, fetch_max_wait_ms=100
        )
        self._assigned: set[TopicPartition] = set()
        try:
            self.watcher = Watcher(cluster, topics, group)
        except ShoalError:
            self._consumer.close()
            raise

    def find(self, partition: TopicPartition, start: Start) -> int:
        """The offset at which a partition is begun."""
        consumer = self._consumer
        with self.cluster.errors(f"finding the start of {partition.topic}"):
            if start == "earliest":
                return int(consumer.beginning_offsets([partition], PATIENCE_MS)[partition])
            end = int(consumer.end_offsets([partition], PATIENCE_MS)[partition])
            if start == "latest":
                return end
            found = consumer.offsets_for_times({partition: max(start, 0)}, PATIENCE_MS)[partition]
            return min(found.offset, end) if found else end

    def follow(self, partition: TopicPartition, offset: int) -> None:
        self._assigned.add(partition)
        self._consumer.assign(list(self._assigned))
        self._consumer.seek(partition, offset)

    def leave(self, partition: TopicPartition) -> None:
        self.inbox.pop(partition, None)
        if partition in self._assigned:
            self._assigned.remove(partition)
            self._consumer.assign(list(self._assigned))

    def fetch(self) -> None:
        with self.cluster.errors(self._doing):
            try:
                polled = self._consumer.poll(POLL_MS)
            except (errors.OffsetOutOfRangeError, errors.LogTruncationError) as error:
                self.confirm()
                raise _gone(error) from error
        for partition, records in polled.items():
            self.inbox.setdefault(partition, []).extend(records)

    def confirm(self) -> None:
        """See that each topic is still the one that was opened: the client goes by names alone."""
        for topic, opened in self.topics.items():
            if (found := self.cluster.find(topic)) and found.id != opened.id:
                raise created_anew(topic)

    def offset(self, partition: TopicPartition) -> int | None:
        """The next offset to fetch. Unlike the records, it passes transaction markers."""
        with self.cluster.errors(self._doing):
            return self._consumer.position(partition, PATIENCE_MS)

    def pause(self, partition: TopicPartition, paused: bool) -> None:
        (self._consumer.pause if paused else self._consumer.resume)(partition)

    def close(self) -> None:
        self.watcher.close()
        with suppress(errors.KafkaError):
            self._consumer.close(timeout_ms=PATIENCE_MS // 5)


def created_anew(topic: str) -> ShoalError:
    return ShoalError(
        f"the topic {topic!r} is not the one that the checkpoint was made from: it was created "
        "anew. Choose another checkpoint.path to start afresh"
    )


def _gone(error: errors.KafkaError) -> ShoalError:
    wanted = error.args[0] if isinstance(error.args[0], dict) else {}
    places = [
        f"offset {offset} of partition {place.partition} is no longer in the topic {place.topic!r}"
        for place, offset in wanted.items()
    ]
    return ShoalError(
        f"{', '.join(places) or error}: retention or truncation removed edges that this stream "
        "needs. To start afresh from the earliest that remain, choose another checkpoint.path and "
        "source.group"
    )
