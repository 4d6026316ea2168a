"""From a configuration to loops, with their sources, sinks and stores."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import msgspec

from shoal.api.track import new_tracker
from shoal.connectors.files.sinks import CsvSink, EventsSink, FileSink, JsonLinesSink
from shoal.connectors.kafka import sink as kafka_sink
from shoal.connectors.kafka.cluster import Cluster
from shoal.connectors.kafka.group import Membership
from shoal.connectors.kafka.source import KafkaSource, Reader
from shoal.daemon import schema
from shoal.daemon.schema import Config, KafkaInput, KafkaOutput
from shoal.state.store import Store, Tally
from shoal.stream import messages
from shoal.stream.durations import format_duration, parse_duration
from shoal.stream.loop import Loop, Rules
from shoal.stream.protocols import Rejected, Sink, Source

DEAD_LETTER_FILE = "dead-letters.jsonl"


class DeadLetterFile(FileSink):
    def reject(self, record: Rejected) -> None:
        self._file.write(messages.dead_letter(record) + b"\n")


class Wiring:
    """Checks the settings at once. `connect` reaches the broker, and `loop` then makes loops."""

    def __init__(self, config: Config, observers: Sequence[Sink], tally: Tally, stop: Event):
        self.config = config
        self.reader: Reader | None = None
        self.membership: Membership | None = None
        self._observers, self._tally, self._stop = observers, tally, stop
        source, sink = config.source, config.sink
        self._input = source if isinstance(source, KafkaInput) else None
        self._output = sink if isinstance(sink, KafkaOutput) else None
        kafka = [part for part in (self._input, self._output) if part]
        self._checkpoint = config.checkpoint or (schema.Checkpoint() if kafka else None)
        named = self._input and self._input.group
        self._group = named or ".".join(["shoal", *(part.topic for part in kafka)])
        self._clusters = [self._cluster(part) for part in kafka]
        self.rules = self._rules()
        self.rules.new_tracker()

    def connect(self, stack: ExitStack) -> None:
        """Check the topics and start the clients that loops share. `stack` closes them."""
        if source := self._input:
            reader = Reader(self._clusters[0], source.topic, self._group)
            self.reader = stack.enter_context(closing(reader))
        if sink := self._output:
            letters = self.config.dead_letters
            by_topic = source and not letters.path
            dead = (letters.topic or f"{sink.topic}.dead-letters") if by_topic else None
            self._topics = kafka_sink.Topics(sink.topic, sink.nodes_topic, dead)
            self._record_bytes = kafka_sink.prepare(self._clusters[-1], self._topics)
        if source and source.by_key:
            membership = Membership(self._clusters[0], source.topic, f"{self._group}.workers")
            self.membership = stack.enter_context(closing(membership))

    def partitions(self) -> Collection[int | None]:
        """The loops that this process should run: None stands for the whole source."""
        return self.membership.partitions if self.membership else (None,)

    def loop(self, partition: int | None) -> Loop:
        store = None
        if saving := self._checkpoint:
            options = saving.storage_options
            store = Store(saving.path, self._identity(), partition, options, self._tally)
        sinks = [*self._observers, *self._sinks(partition)]
        return Loop(self._source(partition), sinks, self.rules, store, self._stop)

    def _cluster(self, part: KafkaInput | KafkaOutput) -> Cluster:
        """A sink that names no servers uses the source's, and then its settings too."""
        home = self._input or KafkaInput(part.topic)
        servers = part.bootstrap_servers or home.bootstrap_servers
        inherited = home.client if servers == home.bootstrap_servers else {}
        return Cluster(servers, inherited | (part.client or {}))

    def _rules(self) -> Rules:
        config, tracking = self.config, self.config.tracker
        window = parse_duration(config.window.size)
        settings = {name: getattr(tracking, name) for name in ("method", "k", "init", "seed")}
        if tracking.forget_after is not None:
            settings["forget_after"] = format_duration(parse_duration(tracking.forget_after))
        if tracking.memory_mib:
            settings["memory"] = tracking.memory_mib << 20
        self._tracker_settings = settings | tracking.options
        return Rules(
            window,
            partial(new_tracker, window, **self._tracker_settings),
            config.sink.emit,
            config.by_key,
            None if config.window.idle is None else parse_duration(config.window.idle),
            config.limits.open_windows,
            config.limits.waiting_edges,
            config.limits.window_edges,
            parse_duration((self._checkpoint or schema.Checkpoint()).every),
        )

    def _identity(self) -> dict[str, Any]:
        """The settings under which a checkpoint's contents would mean something else."""
        config = self.config
        identity = {f"tracker.{name}": value for name, value in self._tracker_settings.items()}
        identity["window.size"] = format_duration(self.rules.window)
        identity["source.group"] = self._input and self._input.group
        identity["dead_letters.path"] = config.dead_letters.path
        for name, part in (("source", config.source), ("sink", config.sink)):
            identity[f"{name}.type"] = part.__struct_config__.tag
            for key in ("topic", "path", "events", "nodes_topic"):
                identity[f"{name}.{key}"] = getattr(part, key, None)
        return identity

    def _source(self, partition: int | None) -> Source:
        source = self.config.source
        if isinstance(source, schema.FileInput):
            from shoal.connectors.files.log import Reading
            from shoal.connectors.files.source import FileSource

            return FileSource(
                source.path, Reading(source.columns, source.time_unit, source.date_order)
            )
        if isinstance(source, schema.SimulatorInput):
            from shoal.algorithms.simulation import Model
            from shoal.connectors.simulator import SimulatorSource

            given = {k: v for k, v in msgspec.structs.asdict(source).items() if v is not None}
            pace = {key: given.pop(key, None) for key in ("seed", "snapshots", "live")}
            return SimulatorSource(Model.planted(**given), self.rules.window, **pace)
        assert self.reader
        return KafkaSource(self.reader, source.fields, self.config.limits, partition)

    def _sinks(self, partition: int | None) -> list[Sink]:
        sink, letters = self.config.sink, self.config.dead_letters
        sinks: list[Sink] = []
        if isinstance(sink, KafkaOutput):
            name = f"{self._group}.output" + ("" if partition is None else f"-{partition}")
            cluster = self._clusters[-1]
            sinks.append(kafka_sink.KafkaSink(cluster, self._topics, name, self._record_bytes))
        elif isinstance(sink, schema.JsonLinesOutput):
            sinks.append(JsonLinesSink(sink.path, resumable=True))
        elif isinstance(sink, schema.CsvOutput):
            separator = "\t" if Path(sink.path).suffix == ".tsv" else ","
            sinks.append(CsvSink(sink.path, resumable=True, separator=separator))
            if sink.events:
                sinks.append(EventsSink(sink.events, resumable=True))
        if self._input and (letters.path or not self._output):
            sinks.append(DeadLetterFile(letters.path or DEAD_LETTER_FILE, resumable=True))
        return sinks
