"""Snapshots to a topic, each exactly once for a `read_committed` consumer."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from threading import Thread
from time import monotonic
from typing import Any, NamedTuple

from kafka import TopicPartition
from kafka.errors import KafkaError

from shoal.connectors.kafka import marks
from shoal.connectors.kafka.cluster import PATIENCE_MS, Cluster
from shoal.errors import Interrupted, ShoalError
from shoal.stream import messages, saved
from shoal.stream.protocols import Rejected, Snapshot, TransactionalSink

# A transaction is given up once it has made no headway between two looks, this many seconds apart.
STALL_SECONDS = 5

# The broker aborts a transaction after a minute. One of this size takes about a second.
SEND_SECONDS = 60
TRANSACTION_RECORDS = 10_000
TRANSACTION_BYTES = 8 << 20

BATCH_BYTES = 256 << 10


class Topics(NamedTuple):
    snapshots: str
    nodes: str | None = None
    events: str | None = None
    dead_letters: str | None = None


class Record(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None


class Position(saved.Part):
    stem: str
    """Of the transactional id. It is kept when the source's topics change."""
    mark_in_group: bool


def prepare(cluster: Cluster, topics: Topics, writers: int) -> int:
    """See that the topics exist and suit, and return the longest record that they take.

    The main topic is created only by a broker that creates topics on first use.
    """
    if not cluster.find(topics.snapshots):
        producer = cluster.producer(enable_idempotence=False, max_block_ms=PATIENCE_MS)
        with closing(producer), suppress(KafkaError):
            producer.partitions_for(topics.snapshots)
        cluster.require(topics.snapshots)
    marks.prepare(cluster, topics.snapshots, writers)
    if topics.nodes:
        cluster.ensure(topics.nodes, {"cleanup.policy": "compact"})
    for topic in filter(None, (topics.snapshots, topics.events, topics.dead_letters)):
        cluster.ensure(topic, {"cleanup.policy": "delete"})
        if cluster.is_compacted(topic):
            raise ShoalError(
                f"the topic {topic!r} is compacted, which would refuse or remove its records: set "
                "its cleanup.policy to delete. For a table of labels, give sink.nodes_topic"
            )
    return min(map(cluster.record_bytes, filter(None, (topics.snapshots, topics.events))))


class KafkaSink(TransactionalSink):
    """Gathers records, and sends them in one transaction at each commit.

    Its transactional id fences whoever had it before. No transaction is open while the tracker
    works. With a graph for each key, each `partition` of the source has a sink of its own.
    """

    def __init__(
        self, cluster: Cluster, topics: Topics, stem: str, partition: int | None, record_bytes: int
    ) -> None:
        self._cluster, self._topics, self._stem = cluster, topics, stem
        self._suffix = ".output" + ("" if partition is None else f"-{partition}")
        self._marks = TopicPartition(marks.topic_of(topics.snapshots), partition or 0)
        self._record_bytes = record_bytes
        self._pending: list[Record] = []
        self._pending_bytes = 0
        self._sent: list[Any] = []
        self._fenced_others = False

    def open(self, position: Any) -> None:
        self._producer = self._cluster.producer(
            transactional_id=self._name(position),
            batch_size=min(BATCH_BYTES, self._record_bytes),
            linger_ms=5,
        )
        try:
            self._call("starting transactions", self._producer.init_transactions)
        except BaseException:
            self.close(complete=False)
            raise
        self._fenced_others = True

    def position(self) -> Any:
        return {"stem": self._stem, "mark_in_group": False}

    def mark(self, position: Any) -> str | None:
        name = self._name(position)
        mark = marks.last(self._cluster, self._marks, name, final=self._fenced_others)
        if mark is None and position and position["mark_in_group"]:
            return marks.in_group(self._cluster, self._topics.snapshots, name)
        return mark

    def pieces(self, snapshot: Snapshot) -> Iterator[Record]:
        """The record that closes the snapshot comes last."""
        key = None if snapshot.key is None else snapshot.key.encode()
        limit = self._record_bytes - len(key or b"")
        if topic := self._topics.nodes:
            yield from (Record(topic, *record) for record in messages.node_records(snapshot))
        if topic := self._topics.events:
            yield from (Record(topic, key, r) for r in messages.event_records(snapshot, limit))
        yield from (
            Record(self._topics.snapshots, key, r) for r in messages.records(snapshot, limit)
        )

    def add(self, piece: Record) -> None:
        self._pending.append(piece)
        self._pending_bytes += len(piece.value or b"")

    def full(self) -> bool:
        return len(self._pending) >= TRANSACTION_RECORDS or self._pending_bytes >= TRANSACTION_BYTES

    def reject(self, record: Rejected) -> None:
        if topic := self._topics.dead_letters:
            self.add(Record(topic, None, messages.dead_letter(record)))

    def commit(self, mark: str) -> None:
        pending, self._pending, self._pending_bytes = self._pending, [], 0
        self._call(f"writing to {self._topics.snapshots}", lambda: self._transact(pending, mark))

    def close(self, complete: bool) -> None:
        # With nothing unsent this returns at once. Otherwise the next owner aborts what is left.
        with suppress(KafkaError):
            self._producer.close(timeout=1 if complete else 0)

    def _name(self, position: Any = None) -> str:
        if position:
            self._stem = saved.checked(position, Position, "a Kafka sink's position").stem
        return self._stem + self._suffix

    def _transact(self, pending: list[Record], mark: str) -> None:
        producer = self._producer
        producer.begin_transaction()
        sent = self._sent = []
        try:
            # Records without a key go to one partition, which keeps them in order.
            for topic, key, value in pending:
                sent.append(producer.send(topic, value, key, partition=None if key else 0))
            topic, partition = self._marks
            sent.append(
                producer.send(topic, mark.encode(), self._name().encode(), partition=partition)
            )
            for future in sent:  # `flush` fails as soon as the client splits a batch.
                future.get(SEND_SECONDS)
        finally:
            # A failed send shows only in its future, and is the cause of any error above.
            for future in sent:
                if future.failed():
                    raise future.exception
        producer.commit_transaction()
        sent.clear()

    def _call(self, doing: str, work: Callable[[], object]) -> None:
        """Do work on another thread, since the client can wait without end once a broker dies."""
        done: Future[object] = Future()

        def attempt() -> None:
            try:
                done.set_result(work())
            except BaseException as error:
                done.set_exception(error)

        headway, since = -1, monotonic()
        Thread(target=attempt, name=f"shoal: {doing}", daemon=True).start()
        while not wait([done], 0.1).done:
            if monotonic() - since > STALL_SECONDS:
                before, headway = headway, sum(1 + future.is_done for future in self._sent)
                if headway == before:
                    raise Interrupted(f"Kafka at {self._cluster.servers} hangs while {doing}")
                since = monotonic()
        with self._cluster.errors(doing):
            done.result()
