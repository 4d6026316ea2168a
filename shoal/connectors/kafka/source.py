"""Edges from a topic: all of its partitions as one graph, or one partition as a graph per key."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from time import monotonic
from typing import Any

from kafka import TopicPartition, errors

from shoal.connectors.kafka.cluster import PATIENCE_MS, Cluster
from shoal.connectors.kafka.decoding import Decoder, reject
from shoal.connectors.kafka.group import Ends, Watcher
from shoal.connectors.kafka.settings import Fields, Limits
from shoal.errors import ShoalError
from shoal.stream.protocols import Batch, Progress, Rejected, Source

log = logging.getLogger(__name__)

POLL_MS = 50

# Enough records to spread the cost of a decoding over, and few enough to stay in the cache.
POLL_RECORDS = 5_000

# At Python's default of 700 new objects, the garbage collector walks every poll's records over
# and over. A process that reads small records does better with a threshold above one poll's.
COLLECTOR_THRESHOLD = 10 * POLL_RECORDS

# Seconds between log lines about bad records. The dead letters have them all.
COMPLAINT_GAP = 10


class Reader:
    """One consumer for the partitions that this process reads. `fetch` fills `inbox`."""

    def __init__(self, cluster: Cluster, topic: str, group: str) -> None:
        self.cluster, self.topic = cluster, topic
        self.description = cluster.require(topic)
        self.inbox: dict[int, list[Any]] = {}
        self._consumer = cluster.consumer(
            max_poll_records=POLL_RECORDS, max_partition_fetch_bytes=4 << 20, fetch_max_wait_ms=100
        )
        self._assigned: dict[int, TopicPartition] = {}
        try:
            self.watcher = Watcher(cluster, topic, group)
        except ShoalError:
            self._consumer.close()
            raise

    def follow(self, number: int, offset: int | None) -> int:
        """Read a partition from an offset, or from its earliest, and return where that is."""
        partition = TopicPartition(self.topic, number)
        if offset is None:
            with self.cluster.errors(f"finding the start of {self.topic}"):
                offset = self._consumer.beginning_offsets([partition], PATIENCE_MS)[partition]
        self._assigned[number] = partition
        self._consumer.assign(list(self._assigned.values()))
        self._consumer.seek(partition, offset)
        return offset

    def leave(self, number: int) -> None:
        self.inbox.pop(number, None)
        if self._assigned.pop(number, None):
            self._consumer.assign(list(self._assigned.values()))

    def fetch(self) -> None:
        with self.cluster.errors(f"reading {self.topic}"):
            try:
                polled = self._consumer.poll(POLL_MS)
            except (errors.OffsetOutOfRangeError, errors.LogTruncationError) as error:
                raise self._gone(error) from error
        for partition, records in polled.items():
            self.inbox.setdefault(partition.partition, []).extend(records)

    def offset(self, number: int) -> int:
        """The next offset to fetch. Unlike the records, it passes transaction markers."""
        with self.cluster.errors(f"reading {self.topic}"):
            return self._consumer.position(self._assigned[number], PATIENCE_MS)

    def pause(self, number: int, paused: bool) -> None:
        (self._consumer.pause if paused else self._consumer.resume)(self._assigned[number])

    def close(self) -> None:
        self.watcher.close()
        with suppress(errors.KafkaError):
            self._consumer.close(timeout_ms=PATIENCE_MS // 5)

    def _gone(self, error: errors.KafkaError) -> ShoalError:
        wanted = error.args[0] if isinstance(error.args[0], dict) else {}
        places = [f"offset {offset} of partition {p.partition}" for p, offset in wanted.items()]
        return ShoalError(
            f"{', '.join(places) or error} is no longer in the topic {self.topic!r}: retention or "
            "truncation removed edges that this stream needs. To start afresh from the earliest "
            "that remain, choose another checkpoint.path and source.group"
        )


class KafkaSource(Source):
    """The whole topic or, given a `partition`, that one with its records sorted by key.

    The whole topic fetches for itself. Partitions share a reader, whose owner calls `fetch`.
    """

    def __init__(
        self, reader: Reader, fields: Fields, limits: Limits, partition: int | None = None
    ) -> None:
        self._reader = reader
        self._decoder = Decoder(fields, limits)
        self._limits = limits
        self._partition = partition
        self._offsets: dict[int, int] = {}
        self._keys: dict[bytes, str] = {}
        self._held: Collection[int] = ()
        self._ends: Ends | None = None
        self._goals: dict[int, tuple[float, int]] = {}
        self._progress = Progress({}, {})
        self._complain_at = 0.0

    def open(self, position: Any) -> None:
        topic = self._reader.description
        if position and position["topic_id"] != topic.id:
            raise ShoalError(
                f"the topic {self._reader.topic!r} is not the one that the checkpoint was made "
                "from: it was created anew. Choose another checkpoint.path to start afresh"
            )
        saved = dict(position["offsets"]) if position else {}
        self._keys = {key.encode(): key for key in position["keys"]} if position else {}
        whole = saved.keys() | range(topic.partitions)
        for number in sorted(whole) if self._partition is None else [self._partition]:
            self._offsets[number] = self._reader.follow(number, saved.get(number))

    def poll(self) -> list[Batch | Rejected]:
        if self._partition is None:
            self._reader.fetch()
        items: list[Batch | Rejected] = []
        for number in self._offsets:
            if records := self._reader.inbox.pop(number, None):
                decode = self._decoder.decode if self._partition is None else self._decode_by_key
                items += decode(records, number)
                self._offsets[number] = records[-1].offset + 1
        if monotonic() > self._complain_at:
            self._complain(items)
        return items

    def position(self) -> Any:
        return {
            "topic_id": self._reader.description.id,
            "offsets": list(self._offsets.items()),
            "keys": list(self._keys.values()),
        }

    def lanes(self) -> Collection[int]:
        return self._offsets.keys()

    def hold(self, lanes: Collection[int]) -> None:
        for number in {*lanes} ^ {*self._held}:
            self._reader.pause(number, number in lanes)
        self._held = lanes

    def progress(self) -> Progress:
        self._reader.watcher.check()
        ends = self._reader.watcher.ends
        if ends is self._ends:
            return self._progress
        if self._partition is None:
            for number in sorted(ends.offsets.keys() - self._offsets.keys()):
                self._offsets[number] = self._reader.follow(number, None)
                log.info("reading the new partition %d", number)
        lag, read_until = {}, dict(self._progress.read_until)
        for number in self._offsets.keys() & ends.offsets.keys():
            offset = self._offsets[number] = self._reader.offset(number)
            latest = ends.time, ends.offsets[number]
            lag[number] = max(ends.offsets[number] - offset, 0)
            # A busy partition is never read to its present end, but it passes an earlier one.
            time, end = self._goals.setdefault(number, latest) if lag[number] else latest
            if offset >= end:
                read_until[number], self._goals[number] = time, latest
        self._ends, self._progress = ends, Progress(lag, read_until)
        return self._progress

    def acknowledge(self) -> None:
        self._reader.watcher.saved.update(self._offsets)

    def close(self) -> None:
        for number in self._offsets:
            self._reader.leave(number)

    def _decode_by_key(self, records: list[Any], lane: int) -> Iterator[Batch | Rejected]:
        groups = defaultdict(list)
        for record in records:
            groups[record.key].append(record)
        rejected = []
        for raw, group in groups.items():
            if raw not in self._keys and (fault := self._admit(raw)):
                rejected += [reject(record, fault) for record in group]
                continue
            for item in self._decoder.decode(group, lane, self._keys[raw]):
                if isinstance(item, Rejected):
                    rejected.append(item)
                else:
                    yield item
        yield from sorted(rejected, key=lambda record: record.offset)

    def _admit(self, raw: bytes | None) -> str | None:
        """Give a new key a graph, or say why not."""
        if not raw:
            return "the record has no key"
        if len(raw) > self._limits.id_bytes:
            return f"the key has {len(raw)} bytes, over limits.id_bytes ({self._limits.id_bytes})"
        if len(self._keys) >= self._limits.graphs:
            return f"the partition already has limits.graphs ({self._limits.graphs}) keys"
        try:
            self._keys[raw] = raw.decode()
        except UnicodeDecodeError:
            return "the key is not UTF-8"
        return None

    def _complain(self, items: list[Batch | Rejected]) -> None:
        if first := next((item for item in items if isinstance(item, Rejected)), None):
            place = {"partition": first.lane, "offset": first.offset}
            log.warning("a bad record goes to the dead letters: %s", first.reason, extra=place)
            self._complain_at = monotonic() + COMPLAINT_GAP
