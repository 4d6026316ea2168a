"""Two threads that talk to the cluster beside the stream, each through a consumer of its own."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import suppress
from threading import Event, Thread
from time import monotonic
from typing import Any, NamedTuple

from kafka import ConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from kafka.errors import KafkaError

from shoal.connectors.kafka.cluster import PATIENCE_MS, Cluster
from shoal.errors import Interrupted, ShoalError

log = logging.getLogger(__name__)

# Seconds between looks at the ends of the partitions: the grain of the clock's decisions.
WATCH_GAP = 0.2

# How soon a partition that is added to the topic is seen.
METADATA_AGE_MS = 5_000

# How long a dead worker's graphs wait. `client.session_timeout_ms` overrides it.
SESSION_MS = 10_000


class _Errand(ABC):
    """Calls `_round` again and again on a thread, and keeps its last failure."""

    def __init__(self, cluster: Cluster, consumer: KafkaConsumer, doing: str) -> None:
        self.failure: BaseException | None = None
        self._cluster, self._consumer, self._doing = cluster, consumer, doing
        self._closing = Event()
        self._thread = Thread(target=self._run, name=f"shoal: {doing}", daemon=True)
        self._thread.start()

    def check(self) -> None:
        """Raise the failure of the last round, if it had one."""
        if failure := self.failure:
            raise failure.with_traceback(None)

    def close(self) -> None:
        self._closing.set()
        self._thread.join(PATIENCE_MS / 1000)

    def _run(self) -> None:
        try:
            while not self._closing.is_set():
                try:
                    with self._cluster.errors(self._doing):
                        self._round()
                    self.failure = None
                except ShoalError as error:
                    self.failure = error
                    self._closing.wait(WATCH_GAP)
            self._finish()
        except Exception as error:
            self.failure = error
        finally:
            with suppress(KafkaError):
                self._consumer.close(autocommit=False, timeout_ms=PATIENCE_MS // 5)

    @abstractmethod
    def _round(self) -> None: ...

    def _finish(self) -> None:  # noqa: B027
        """Do what remains, before the consumer closes."""


class Ends(NamedTuple):
    """The end offset of each partition, as of a `time.monotonic()`."""

    time: float
    offsets: dict[TopicPartition, int]


class Watcher(_Errand):
    """Watches where topics end, since a poll cannot tell a quiet topic from a dead broker.

    It also commits the checkpoints' offsets to the group, for the tools that show lag. Nothing
    resumes from those.
    """

    def __init__(self, cluster: Cluster, topics: Collection[str], group: str) -> None:
        self.ends = Ends(monotonic(), {})
        self.saved: dict[TopicPartition, int] = {}
        self._committed: dict[TopicPartition, int] = {}
        self._topics = topics
        # Uncommitted records count: a transaction still open upstream is no silence.
        consumer = cluster.consumer(
            group_id=group, isolation_level="read_uncommitted", metadata_max_age_ms=METADATA_AGE_MS
        )
        consumer.assign([TopicPartition(topic, 0) for topic in topics])
        super().__init__(cluster, consumer, f"watching {', '.join(topics)}")

    def _round(self) -> None:
        asked, partitions = monotonic(), []
        for topic in self._topics:
            if not (numbers := self._consumer.partitions_for_topic(topic)):
                raise Interrupted(f"the topic {topic!r} is gone from {self._cluster.servers}")
            partitions += [TopicPartition(topic, number) for number in numbers]
        self.ends = Ends(asked, self._consumer.end_offsets(partitions, PATIENCE_MS))
        self._commit()
        self._closing.wait(WATCH_GAP)

    def _finish(self) -> None:
        if not self.failure:
            self._commit()

    def _commit(self) -> None:
        fresh = dict(self.saved.copy().items() - self._committed.items())
        if fresh:
            self._committed |= fresh
            offsets = {place: OffsetAndMetadata(offset, "", -1) for place, offset in fresh.items()}
            try:
                self._consumer.commit(offsets, PATIENCE_MS // 5)
            except KafkaError as error:
                log.debug("the offsets for monitoring were not committed: %s", error)


class Membership(_Errand, ConsumerRebalanceListener):
    """This worker's place in a consumer group. It reads nothing: it only learns `partitions`.

    The group says who should read a partition. Who may write for it is settled by fencing, so a
    worker goes on during a rebalance, and a slow update cannot get it expelled.
    """

    def __init__(self, cluster: Cluster, topic: str, group: str) -> None:
        self.partitions: Collection[int] = ()
        self.joined = False
        consumer = cluster.consumer(
            group_id=group,
            auto_offset_reset="latest",
            partition_assignment_strategy=[StickyPartitionAssignor],
            session_timeout_ms=SESSION_MS,
            request_timeout_ms=6 * PATIENCE_MS,
            metadata_max_age_ms=METADATA_AGE_MS,
        )
        consumer.subscribe([topic], listener=self)
        super().__init__(cluster, consumer, f"joining the group {group}")

    def on_partitions_assigned(self, assigned: Any) -> None:
        self._consumer.pause(*assigned)
        self.partitions, self.joined = {each.partition for each in assigned}, True

    def on_partitions_revoked(self, revoked: Any) -> None:
        """Keep them until the new assignment says which have really moved."""

    def on_partitions_lost(self, lost: Any) -> None:
        self.partitions, self.joined = (), False

    def _round(self) -> None:
        self._consumer.poll(1_000)
