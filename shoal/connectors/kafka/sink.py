"""Snapshots to a topic, each exactly once for a `read_committed` consumer."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from threading import Thread
from time import monotonic
from typing import Any, NamedTuple

from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError

from shoal.connectors.kafka.cluster import PATIENCE_MS, Cluster
from shoal.stream import messages
from shoal.stream.protocols import Interrupted, Rejected, Snapshot, TransactionalSink

# A transaction is given up once it has made no headway between two looks, this many seconds apart.
STALL_SECONDS = 5

# The broker aborts a transaction after a minute.
SEND_SECONDS = 60

BATCH_BYTES = 256 << 10


class Topics(NamedTuple):
    snapshots: str
    nodes: str | None = None
    dead_letters: str | None = None


def prepare(cluster: Cluster, topics: Topics) -> int:
    """See that the topics exist, and return the longest record that the main one takes.

    The main topic is created only by a broker that creates topics on first use.
    """
    if not cluster.find(topics.snapshots):
        producer = cluster.producer(enable_idempotence=False, max_block_ms=PATIENCE_MS)
        with closing(producer), suppress(KafkaError):
            producer.partitions_for(topics.snapshots)
        cluster.require(topics.snapshots)
    if topics.nodes:
        cluster.ensure(topics.nodes, **{"cleanup.policy": "compact"})
    if topics.dead_letters:
        cluster.ensure(topics.dead_letters)
    return cluster.record_bytes(topics.snapshots)


class KafkaSink(TransactionalSink):
    """Gathers records, and sends them in one transaction at each commit.

    `name` is the transactional id, which fences whoever had it before, and the group whose one
    committed offset carries the mark. No transaction is open while the tracker works.
    """

    def __init__(self, cluster: Cluster, topics: Topics, name: str, record_bytes: int) -> None:
        self._cluster, self._topics, self._name = cluster, topics, name
        self._record_bytes = record_bytes
        self._anchor = TopicPartition(topics.snapshots, 0)
        self._pending: list[tuple[str, bytes | None, bytes | None]] = []
        self._sent: list[Any] = []

    def open(self, position: Any) -> None:
        self._producer = self._cluster.producer(
            transactional_id=self._name,
            batch_size=min(BATCH_BYTES, self._record_bytes),
            linger_ms=5,
        )
        try:
            self._call("starting transactions", self._producer.init_transactions)
        except BaseException:
            self.close(complete=False)
            raise

    def mark(self) -> str | None:
        consumer = self._cluster.consumer(group_id=self._name)
        with self._cluster.errors("reading the mark of the output"), closing(consumer):
            committed = consumer.committed(self._anchor, metadata=True, timeout_ms=2 * PATIENCE_MS)
        return committed.metadata if committed else None

    def write(self, snapshot: Snapshot) -> None:
        key = None if snapshot.key is None else snapshot.key.encode()
        records = messages.records(snapshot, self._record_bytes - len(key or b""))
        self._pending += [(self._topics.snapshots, key, record) for record in records]
        if topic := self._topics.nodes:
            self._pending += [(topic, *record) for record in messages.node_records(snapshot)]

    def reject(self, record: Rejected) -> None:
        if topic := self._topics.dead_letters:
            self._pending.append((topic, None, messages.dead_letter(record)))

    def commit(self, mark: str) -> None:
        pending, self._pending = self._pending, []
        self._call(f"writing to {self._topics.snapshots}", lambda: self._transact(pending, mark))

    def close(self, complete: bool) -> None:
        # With nothing unsent this returns at once. Otherwise the next owner aborts what is left.
        with suppress(KafkaError):
            self._producer.close(timeout=1 if complete else 0)

    def _transact(self, pending: list[tuple[str, bytes | None, bytes | None]], mark: str) -> None:
        producer = self._producer
        producer.begin_transaction()
        sent = self._sent = []
        try:
            # Records without a key go to one partition, which keeps them in order.
            for topic, key, value in pending:
                sent.append(producer.send(topic, value, key, partition=None if key else 0))
            offsets = {self._anchor: OffsetAndMetadata(0, mark, -1)}
            producer.send_offsets_to_transaction(offsets, self._name)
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
