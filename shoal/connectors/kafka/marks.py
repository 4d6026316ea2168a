"""The compacted topic that holds the marks of a sink topic, which is written in its transactions.

Each writer has a partition of its own, so that none waits for another's open transaction.
"""

from contextlib import closing
from time import monotonic

from kafka import KafkaConsumer, TopicPartition

from shoal.connectors.kafka.cluster import PATIENCE_MS, Cluster
from shoal.errors import Interrupted, ShoalError

# Only closed segments are compacted, and marks come up to ten times a second.
_SETTINGS = {"cleanup.policy": "compact", "segment.ms": str(3_600_000)}

# The last mark is looked for among this many offsets, and then among this many times more.
_REACH = 16

_START = '{"run":'


def topic_of(sink_topic: str) -> str:
    return f"{sink_topic}.marks"


def prepare(cluster: Cluster, sink_topic: str, writers: int) -> None:
    topic = topic_of(sink_topic)
    cluster.ensure(topic, _SETTINGS, writers)
    found = cluster.find(topic)
    if found is None:  # The broker that was asked has not heard of it yet.
        raise Interrupted(f"the topic {topic!r} is being created")
    if found.partitions < writers or cluster.setting(topic, "cleanup.policy") not in (
        "compact",
        None,
    ):
        raise ShoalError(
            f"the topic {topic!r} needs cleanup.policy=compact and at least {writers} partitions"
        )


def last(cluster: Cluster, place: TopicPartition, name: str, final: bool) -> str | None:
    """The last mark committed under a name. If `final`, it waits for all open transactions."""
    with (
        cluster.errors(f"reading {place.topic}"),
        closing(cluster.consumer(fetch_max_wait_ms=10)) as consumer,
    ):
        consumer.assign([place])
        first = consumer.beginning_offsets([place], PATIENCE_MS)[place]
        if final:
            with closing(cluster.consumer(isolation_level="read_uncommitted")) as unfiltered:
                end = unfiltered.end_offsets([place], PATIENCE_MS)[place]
        else:
            end = consumer.end_offsets([place], PATIENCE_MS)[place]
        reach = _REACH
        while end > first:
            start = max(end - reach, first)
            if mark := _last_between(consumer, place, name.encode(), start, end):
                return mark
            end, reach = start, reach * _REACH
    return None


def in_group(cluster: Cluster, sink_topic: str, name: str) -> str | None:
    """The mark that goes with a checkpoint of format 1, which lay beside a group's offset."""
    with cluster.errors("reading the mark"), closing(cluster.consumer(group_id=name)) as consumer:
        anchor = TopicPartition(sink_topic, 0)
        committed = consumer.committed(anchor, metadata=True, timeout_ms=2 * PATIENCE_MS)
    return committed.metadata if committed and committed.metadata.startswith(_START) else None


def _last_between(
    consumer: KafkaConsumer, place: TopicPartition, key: bytes, start: int, end: int
) -> str | None:
    consumer.seek(place, start)
    mark, moved_at = None, monotonic()
    while start < end:
        for record in consumer.poll(20).get(place, ()):
            if record.key == key and (record.value or b"").startswith(_START.encode()):
                mark = record.value.decode()
        if (position := consumer.position(place, PATIENCE_MS) or start) > start:
            start, moved_at = position, monotonic()
        elif monotonic() > moved_at + PATIENCE_MS / 1000:
            raise Interrupted(f"the topic {place.topic!r} is held up by an open transaction")
    return mark
