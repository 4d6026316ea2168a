"""From a configuration to loops, with their sources, sinks and stores."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import msgspec

from shoal.cluster.crew import Crew
from shoal.cluster.start import crew_for
from shoal.connectors.files.reading import Reading as FileReading
from shoal.connectors.files.sinks import CsvSink, EventsSink, FileSink, JsonLinesSink
from shoal.connectors.files.source import FileSource
from shoal.connectors.kafka import sink as kafka_sink
from shoal.connectors.kafka import source as kafka_source
from shoal.connectors.kafka.group import Membership
from shoal.connectors.kafka.reader import Reader
from shoal.connectors.simulator import SimulatorSource, choose_model
from shoal.daemon import schema
from shoal.daemon.kafka_input import cluster_of, keys_of, reading_of, share_of
from shoal.daemon.schema import Config, KafkaInput, KafkaOutput
from shoal.daemon.trackers import Trackers
from shoal.errors import Interrupted, ShoalError
from shoal.state.parts import without_parts
from shoal.state.store import Store, Tally
from shoal.stream import messages, saved
from shoal.stream.durations import format_duration, parse_duration
from shoal.stream.graphs import Graph
from shoal.stream.loop import Loop, Rules
from shoal.stream.protocols import Rejected, Sink, Source
from shoal.stream.spread import SpreadSource
from shoal.stream.watermark import Disorder

DEAD_LETTER_FILE = "dead-letters.jsonl"


class DeadLetterFile(FileSink):
    def reject(self, record: Rejected) -> None:
        self._file.write(messages.dead_letter(record) + b"\n")


class Wiring:
    """Checks the settings at once. `connect` reaches the broker, and `loop` then makes loops."""

    def __init__(self, config: Config, tally: Tally, stop: Event):
        self.config = config
        self.reader: Reader | None = None
        self.membership: Membership | None = None
        self._tally, self._stop, self._reached = tally, stop, False
        source, sink = config.source, config.sink
        self._input = source if isinstance(source, KafkaInput) else None
        self._output = sink if isinstance(sink, KafkaOutput) else None
        kafka = [part for part in (self._input, self._output) if part]
        self._checkpoint = config.checkpoint or (schema.Checkpoint() if kafka else None)
        topics = [*(self._input.topics if self._input else ()), getattr(sink, "topic", None)]
        self._group = (self._input and self._input.group) or ".".join(
            ["shoal", *filter(None, topics)]
        )
        self._clusters = [cluster_of(self._input, part) for part in kafka]
        self._trackers = Trackers(config)
        self._reading = self._input and reading_of(config, self._input, self._trackers.settings)
        self.rules = self._rules()

    def connect(self, stack: ExitStack) -> None:
        """Check the topics and start the clients that loops share. `stack` closes them."""
        for cluster in self._clusters:
            stack.callback(cluster.close)
        writers = 1
        if source := self._input:
            reader = Reader(self._clusters[0], source.topics, self._group)
            self.reader = stack.enter_context(closing(reader))
            if source.by_key:
                (topic,) = source.topics
                writers = reader.topics[topic].partitions
                if self._clusters[0].is_compacted(topic):
                    raise ShoalError(
                        f"the topic {topic!r} is compacted, which removes all but the last record "
                        "of each graph: with source.by_key, set its cleanup.policy to delete"
                    )
        if sink := self._output:
            letters = self.config.dead_letters
            by_topic = source and not letters.path
            dead = (letters.topic or f"{sink.topic}.dead-letters") if by_topic else None
            self._topics = kafka_sink.Topics(sink.topic, sink.nodes_topic, sink.events_topic, dead)
            self._record_bytes = kafka_sink.prepare(self._clusters[-1], self._topics, writers)
        if source and source.by_key:
            membership = Membership(self._clusters[0], topic, f"{self._group}.workers")
            self.membership = stack.enter_context(closing(membership))

    def partitions(self) -> Collection[int | None]:
        """The loops that this process should run: None stands for the whole source."""
        return self.membership.partitions if self.membership else (None,)

    def loop(self, partition: int | None, observers: Mapping[str, Sink]) -> Loop:
        sinks = {**observers, **self._sinks(partition)}
        store, crew = self._store(partition), self._crew()
        if not crew:
            return Loop(self._source(partition), sinks, self.rules, store, self._stop)
        with ExitStack() as stack:
            stack.callback(crew.close)
            rules = replace(self.rules, new_tracker=partial(self._trackers.new, crew), crew=crew)
            if self._input:
                opener = partial(share_of, self.config, self._group, self._trackers.settings)
                source: Source = (spread := SpreadSource(crew, opener, kafka_source.joined))
                rules = replace(rules, new_windows=spread.new_windows)
            else:
                source = self._source(partition)
            return Loop(source, sinks, rules, store, self._stop, stack.pop_all().close)

    def check_checkpoints(self) -> str | None:
        """Read the checkpoints as a start would, changing nothing, and say what it would do."""
        if not (top := self._store(None)):
            return None
        partitions: list[int | None] = [*top.partitions()] or [0] if self.config.by_key else [None]
        graphs = found = 0
        for store in filter(None, map(self._store, partitions)):
            if tree := store.load(saved.current):
                if self._input:
                    kafka_source.checked(tree["source"])
                graphs += sum(
                    bool(Graph.from_state(self.rules, without_parts(g))) for _, g in tree["graphs"]
                )
                found += 1
        if found:
            held = f"{graphs} graph{'s' * (graphs != 1)}"
            return f"The checkpoint in {top} will be accepted, with {held}."
        return f"There is no checkpoint in {top}: the daemon will start afresh."

    def _crew(self) -> Crew | None:
        """A cluster that was never reached is a wrong setting. Later, it is an outage."""
        try:
            crew = crew_for(self.config.tracker.shards, self.config.tracker.scheduler)
        except Interrupted as error:
            if self._reached:
                raise
            raise ShoalError(str(error)) from error
        self._reached = True
        return crew

    def _store(self, partition: int | None) -> Store | None:
        if saving := self._checkpoint:
            options = saving.storage_options
            return Store(saving.path, self._identity(), partition, options, self._tally)
        return None

    def _rules(self) -> Rules:
        config, window, limits = self.config, self.config.window, self.config.limits
        size = parse_duration(window.size)
        longest = None if window.max_lateness is None else parse_duration(window.max_lateness)
        nodes_topic = self._output and self._output.nodes_topic
        return Rules(
            size,
            self._trackers.new,
            config.sink.emit,
            config.sink.level,
            disorder=Disorder.live(size, window.wait(), longest) if self._input else Disorder(),
            by_key=config.by_key,
            idle=None if window.idle is None else parse_duration(window.idle),
            backfilled=bool(config.tracker.start_from),
            check=self._trackers.check,
            adjust=self._trackers.adjust,
            output=f"{self._sink_name()}, {nodes_topic}, level {config.sink.level}",
            open_windows=limits.open_windows,
            waiting_edges=limits.waiting_edges,
            window_edges=limits.window_edges,
            window_bytes=limits.window_bytes,
            checkpoint_every=parse_duration((self._checkpoint or schema.Checkpoint()).every),
        )

    def _identity(self) -> dict[str, Any]:
        """The settings under which a checkpoint's contents would mean something else."""
        config, source, sink = self.config, self.config.source, self.config.sink
        identity = self._trackers.identity() | {
            "window.size": format_duration(self.rules.window),
            "source.type": source.__struct_config__.tag,
            "source.group": self._input and self._input.group,
            "source.path": getattr(source, "path", None),
        }
        if self._input and config.by_key:
            identity["source.topic"] = self._input.topics[0]
        # A table's columns, and the keys of the nodes' records, differ when all levels are written.
        table = (
            sink.path if isinstance(sink, schema.CsvOutput) else getattr(sink, "nodes_topic", None)
        )
        if table not in (None, "-"):
            identity[f"sink.level of {table}"] = "all" if sink.level == "all" else "a single one"
        return identity

    def _source(self, partition: int | None) -> Source:
        source, settings = self.config.source, self._trackers.settings
        if isinstance(source, schema.FileInput):
            given = msgspec.structs.asdict(source)
            kinds = {kind: settings[kind] for kind in ("directed", "bipartite", "lasting")}
            return FileSource(given.pop("path"), FileReading(**given, **kinds))
        if isinstance(source, schema.SimulatorInput):
            given = msgspec.structs.asdict(source)
            pace = {key: given.pop(key) for key in ("seed", "snapshots", "live")}
            return SimulatorSource(choose_model(**given), self.rules.window, **pace)
        assert self.reader and self._reading
        keys, start = keys_of(self.config, settings), source.beginning()
        return kafka_source.KafkaSource(self.reader, self._reading, start, keys, partition)

    def _sink_name(self) -> str:
        sink = self.config.sink
        return f"{sink.__struct_config__.tag} {getattr(sink, 'topic', getattr(sink, 'path', ''))}"

    def _sinks(self, partition: int | None) -> dict[str, Sink]:
        """Each is named for what it writes to, so that a new one starts afresh."""
        sink, letters, name = self.config.sink, self.config.dead_letters, self._sink_name()
        sinks: dict[str, Sink] = {}
        if isinstance(sink, KafkaOutput):
            sinks[name] = kafka_sink.KafkaSink(
                self._clusters[-1], self._topics, self._group, partition, self._record_bytes
            )
        elif isinstance(sink, schema.JsonLinesOutput):
            sinks[name] = JsonLinesSink(sink.path, resumable=True)
        elif isinstance(sink, schema.CsvOutput):
            separator = "\t" if Path(sink.path).suffix == ".tsv" else ","
            sinks[name] = CsvSink(sink.path, resumable=True, separator=separator)
            if sink.events:
                sinks[f"events {sink.events}"] = EventsSink(sink.events, resumable=True)
        if self._input and (letters.path or not self._output):
            path = letters.path or DEAD_LETTER_FILE
            sinks[f"dead letters {path}"] = DeadLetterFile(path, resumable=True)
        return sinks
