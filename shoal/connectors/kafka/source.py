"""Edges from topics: all of their partitions as one graph, or one partition as a graph per key."""

from collections.abc import Collection, Iterator
from dataclasses import astuple
from time import monotonic
from typing import Any

import msgspec
from kafka import TopicPartition

from shoal.connectors.kafka import debezium
from shoal.connectors.kafka.decoding import Decoded, Decoder, Reading
from shoal.connectors.kafka.group import Ends
from shoal.connectors.kafka.keys import Keys
from shoal.connectors.kafka.keys import Position as KeysPosition
from shoal.connectors.kafka.reader import Reader, Start, created_anew
from shoal.errors import Interrupted
from shoal.stream import saved
from shoal.stream.protocols import TOPIC_LANES, Item, Progress, Rejected, Source, reader_of

# Seconds between tries of a schema registry that is down.
REGISTRY_GAP = 1


_BY_LANE = ("offsets", "changes")


class Topic(saved.Part):
    name: str
    id: str
    number: int


class Position(saved.Part):
    topics: list[Topic]
    """Those that are read no more stay, without a name, so that no number is used twice."""
    offsets: list[tuple[int, int]]
    keys: KeysPosition
    changes: list[tuple[int, int, bool, bool]]
    """Each lane's `debezium.Log`."""


def checked(position: Any) -> Position:
    return saved.checked(position, Position, "a Kafka source's position")


def joined(positions: list[Any]) -> Any:
    """One position, from those of the sources that share the lanes."""
    lanes = {part: sorted(row for each in positions for row in each[part]) for part in _BY_LANE}
    return positions[0] | lanes


class KafkaSource(Source):
    """The whole of the reader's topics or, given a `partition`, that one sorted by `graphs`.

    The whole fetches for itself. Partitions share a reader, whose owner calls `fetch`.
    Of a graph on so many `shards`, it reads the lanes of one `shard`.
    """

    def __init__(
        self,
        reader: Reader,
        reading: Reading,
        start: Start,
        graphs: Keys,
        partition: int | None,
        shard: int = 0,
        shards: int = 1,
    ) -> None:
        self._reader, self._start, self._keys, self._partition = reader, start, graphs, partition
        self._decoder, self._shard, self._shards = Decoder(reading), shard, shards
        self._topics: list[Topic] = []
        self._places: dict[int, TopicPartition] = {}
        self._offsets: dict[int, int] = {}
        self._held: Collection[int] = ()
        self._paused: set[int] = set()
        self._outage: Interrupted | None = None
        self._ends: Ends | None = None
        self._goals: dict[int, tuple[float, int]] = {}
        self._progress = Progress({}, {})
        self._retry_at = 0.0
        self._unconfirmed = False

    def open(self, position: Any) -> None:
        offsets: dict[int, int] = {}
        if position:
            before = checked(position)
            self._topics, offsets = before.topics, dict(before.offsets)
            self._keys.restore(before.keys)
            own = (change for change in before.changes if self._reads(change[0]))
            self._decoder.logs.update((change[0], debezium.Log(*change[1:])) for change in own)
        for topic in self._topics:
            if topic.name not in self._reader.topics:
                topic.name = ""
            elif topic.id != self._reader.topics[topic.name].id:
                raise created_anew(topic.name)
        for name, description in self._reader.topics.items():
            start: Start = "earliest"
            if not (known := [topic for topic in self._topics if topic.name == name]):
                known, start = [Topic(name, description.id, len(self._topics))], self._start
                self._topics += known
            first = known[0].number * TOPIC_LANES
            numbers = {*range(description.partitions)}
            numbers |= {lane - first for lane in offsets if 0 <= lane - first < TOPIC_LANES}
            for number in sorted(numbers) if self._partition is None else [self._partition]:
                self._follow(TopicPartition(name, number), offsets.get(first + number), start)

    def poll(self) -> Iterator[Item]:
        """Records are decoded as the items are taken, so that a poll's edges need not all fit."""
        if self._partition is None:
            self._reader.fetch()
        inbox = self._reader.inbox
        if not self._prepared():
            return
        for lane, place in self._places.items():
            if records := inbox.pop(place, None):
                self._offsets[lane], self._unconfirmed = records[-1].offset + 1, True
                for item in self._decoder.decode(records, lane):
                    yield from self._items(item)

    def position(self) -> Any:
        return {
            "topics": msgspec.to_builtins(self._topics),
            "offsets": [list(entry) for entry in self._offsets.items()],
            "keys": self._keys.position(),
            "changes": [[lane, *astuple(each)] for lane, each in self._decoder.logs.items()],
        }

    def lanes(self) -> Collection[int]:
        return self._places.keys()

    def has_dropped(self, lane: int) -> bool:
        return any(t.number == lane // TOPIC_LANES and not t.name for t in self._topics)

    def name(self, lane: int) -> tuple[str, int]:
        return self._places[lane]

    def hold(self, lanes: Collection[int]) -> None:
        self._held = lanes
        wanted = set(self._places if self._outage else lanes)
        for lane in wanted ^ self._paused:
            self._reader.pause(self._places[lane], lane in wanted)
        self._paused = wanted

    def progress(self) -> Progress:
        self._reader.watcher.check()
        if self._outage:
            raise self._outage.with_traceback(None)
        ends = self._reader.watcher.ends
        if ends is self._ends:
            return self._progress
        if self._partition is None:
            for place in sorted(ends.offsets.keys() - self._places.values()):
                self._follow(place, None, "earliest")
        lag, read_until = {}, dict(self._progress.read_until)
        for lane, place in self._places.items():
            if place not in ends.offsets:
                continue
            offset = self._offsets[lane] = self._reader.offset(place) or self._offsets[lane]
            latest = ends.time, ends.offsets[place]
            lag[lane] = max(ends.offsets[place] - offset, 0)
            self._unconfirmed |= self._ends is None or self._ends.offsets.get(place) != latest[1]
            # A busy partition is never read to its present end, but it passes an earlier one.
            time, end = self._goals.setdefault(lane, latest) if lag[lane] else latest
            if offset >= end:
                read_until[lane], self._goals[lane] = time, latest
        self._ends, self._progress = ends, Progress(lag, read_until)
        return self._progress

    def confirm(self) -> None:
        if self._unconfirmed:
            self._reader.confirm()
            self._unconfirmed = False

    def acknowledge(self) -> None:
        self._reader.watcher.saved.update((self._places[n], at) for n, at in self._offsets.items())

    def close(self) -> None:
        for place in self._places.values():
            self._reader.leave(place)

    def _follow(self, place: TopicPartition, offset: int | None, start: Start) -> None:
        (topic,) = (topic for topic in self._topics if topic.name == place.topic)
        lane = topic.number * TOPIC_LANES + place.partition
        if not self._reads(lane):
            return
        self._offsets[lane] = self._reader.find(place, start) if offset is None else offset
        self._places[lane] = place
        self._reader.follow(place, self._offsets[lane])

    def _reads(self, lane: int) -> bool:
        return reader_of(lane, self._shards) == self._shard

    def _prepared(self) -> bool:
        """False while the records in the inbox wait for the schema registry."""
        if monotonic() >= self._retry_at:
            inbox = self._reader.inbox
            try:
                self._decoder.prepare([r for p in self._places.values() for r in inbox.get(p, ())])
                self._outage = None
            except Interrupted as error:
                self._outage, self._retry_at = error, monotonic() + REGISTRY_GAP
            self.hold(self._held)
        return not self._outage

    def _items(self, item: Decoded | Rejected) -> Iterator[Item]:
        if isinstance(item, Rejected):
            yield item
        elif self._partition is not None:
            yield from self._keys.sort(item)
        elif len(item.batch.time):
            yield item.batch
