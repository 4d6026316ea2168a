"""The keys of the configuration. docs/configuration.md says what each does."""

from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from shoal.cluster.start import is_sharded
from shoal.connectors.kafka import debezium, marks
from shoal.connectors.kafka.reader import Start
from shoal.connectors.kafka.settings import (
    Count,
    Duration,
    Fields,
    Format,
    Limits,
    SchemaRegistry,
    Section,
)
from shoal.errors import ShoalError
from shoal.stream.durations import parse_duration

Name = Annotated[str, msgspec.Meta(min_length=1)]

_NO_TIME = (0, "0", "0s", "0ms")


class KafkaInput(Section, tag="kafka", frozen=True):
    topic: Name | Annotated[list[Name], msgspec.Meta(min_length=1)]
    bootstrap_servers: str | list[str] = "127.0.0.1:9092"
    group: Name | None = None
    by_key: bool = False
    start: Any = "earliest"
    format: Format = "auto"
    schema_registry: SchemaRegistry | None = None
    fields: Fields = Fields()
    client: dict[str, Any] = {}

    @property
    def topics(self) -> list[str]:
        return [self.topic] if isinstance(self.topic, str) else self.topic

    def beginning(self) -> Start:
        start = self.start
        if start in ("earliest", "latest"):
            return start
        try:
            if not isinstance(start, date) and str(start).replace(".", "", 1).isdigit():
                moment = datetime.fromtimestamp(float(start), UTC)
            else:
                moment = datetime.fromisoformat(str(start))
        except ValueError, OverflowError, OSError:
            raise ShoalError(
                f"source.start is {start!r}: give earliest, latest, an ISO 8601 date, or seconds "
                "since the Unix epoch"
            ) from None
        return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)


class FileInput(Section, tag="file", frozen=True):
    path: Name
    columns: str | list[str] | dict[str, str] | None = None
    time_unit: Literal["s", "ms", "us", "ns", "spreadsheet"] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    timezone: str | None = None
    split: str | None = None
    weights: bool = True


class SimulatorInput(Section, tag="simulator", frozen=True, omit_defaults=True):
    """What is left as None takes the simulator's own default."""

    snapshots: Count | None = None
    live: bool = True
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    nodes: int | None = None
    k: int | None = None
    degree: float | None = None
    mixing: float | None = None
    p11: float | None = None
    q11: float | None = None
    drift: float | None = None
    churn: float | None = None
    degree_tail: float | None = None
    size_skew: float | None = None
    habits: bool | None = None
    weighted: bool | None = None
    directed: bool | None = None
    bipartite: bool | None = None
    lasting: bool | None = None
    divisions: int | None = None
    ties: float | None = None
    bursts: float | None = None
    weekend: float | None = None
    hubs: float | None = None
    visitors: float | None = None
    rings: float | None = None
    turnover: float | None = None


class Output(Section, frozen=True):
    emit: Literal["changes", "all"] = "changes"
    level: Literal["main", "finest", "all"] | Annotated[int, msgspec.Meta(ge=0)] = "main"


class KafkaOutput(Output, tag="kafka", frozen=True, kw_only=True):
    topic: Name
    bootstrap_servers: str | list[str] | None = None
    nodes_topic: Name | None = None
    events_topic: Name | None = None
    client: dict[str, Any] | None = None


class CsvOutput(Output, tag="csv", frozen=True):
    path: Name = "-"
    events: Name | None = None


class JsonLinesOutput(Output, tag="jsonl", frozen=True):
    path: Name = "-"


class NoOutput(Output, tag="none", frozen=True):
    pass


class Window(Section, frozen=True):
    size: Duration
    idle: Duration | None = None
    lateness: Duration = "auto"
    max_lateness: Duration | None = None

    def wait(self) -> int | None:
        """The lateness in microseconds, or None if it is learned."""
        if self.lateness == "auto":
            return None
        return 0 if self.lateness in _NO_TIME else parse_duration(self.lateness)


class Tracking(Section, frozen=True):
    """What is left as None follows `start_from`, the source, or the tracker's own default."""

    method: str | None = None
    k: int | None = None
    init: str | None = None
    seed: int | None = None
    directed: bool | None = None
    bipartite: bool | None = None
    lasting: bool | None = None
    start_from: Name | None = None
    forget_after: Duration | None = None
    memory_mib: Count | None = None
    shards: Count = 1
    scheduler: Name | None = None
    options: dict[str, Any] = {}


class Checkpoint(Section, frozen=True):
    path: Name = "checkpoints"
    every: Duration = "30s"
    storage_options: dict[str, Any] = {}


class DeadLetters(Section, frozen=True):
    topic: Name | None = None
    path: Name | None = None


class Http(Section, frozen=True):
    host: Name = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 9464
    token: Name | None = None
    nodes: Name | None = None


class Log(Section, frozen=True):
    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["auto", "json", "text"] = "auto"


class Config(Section, frozen=True):
    source: KafkaInput | FileInput | SimulatorInput
    window: Window
    sink: KafkaOutput | CsvOutput | JsonLinesOutput | NoOutput = CsvOutput()
    tracker: Tracking = Tracking()
    checkpoint: Checkpoint | None = None
    dead_letters: DeadLetters = DeadLetters()
    limits: Limits = Limits()
    http: Http = Http()
    log: Log = Log()

    @property
    def by_key(self) -> bool:
        return isinstance(self.source, KafkaInput) and self.source.by_key


def check(config: Config) -> None:
    """Refuse what the types allow but cannot work."""
    lateness = config.window.lateness
    durations = {
        "window.size": config.window.size,
        "window.idle": config.window.idle,
        "window.lateness": None if lateness in ("auto", *_NO_TIME) else lateness,
        "window.max_lateness": config.window.max_lateness,
        "tracker.forget_after": config.tracker.forget_after,
        "checkpoint.every": config.checkpoint.every if config.checkpoint else None,
        "limits.future": config.limits.future,
    }
    for key, value in durations.items():
        try:
            if value is not None:
                parse_duration(value)
        except ShoalError as error:
            raise ShoalError(f"{key}: {error}") from None
    source, sink, letters = config.source, config.sink, config.dead_letters
    if letters.topic and letters.path:
        raise ShoalError("give dead_letters a topic or a path, not both")
    if letters.topic and not isinstance(sink, KafkaOutput):
        raise ShoalError("dead_letters.topic needs a Kafka sink; give dead_letters.path")
    if config.by_key and (letters.path or not isinstance(sink, KafkaOutput)):
        raise ShoalError("source.by_key needs a Kafka sink and a topic for dead letters")
    tracking = config.tracker
    if is_sharded(tracking.shards, tracking.scheduler, tracking.method or "auto") and config.by_key:
        raise ShoalError(
            "tracker.shards hold one graph. With source.by_key, run several daemons in one group"
        )
    if twice := config.tracker.options.keys() & {*Tracking.__struct_fields__, "memory", "window"}:
        raise ShoalError(f"tracker.options.{min(twice)} is not an option of a method")
    if isinstance(source, KafkaInput):
        _check_input(source, config.tracker)
    if isinstance(sink, KafkaOutput):
        topics = [sink.topic, sink.nodes_topic, sink.events_topic, marks.topic_of(sink.topic)]
        topics.append(letters.topic or f"{sink.topic}.dead-letters")
        if isinstance(source, KafkaInput):
            together = sink.bootstrap_servers in (None, source.bootstrap_servers)
            topics += source.topics if together else ()
        _check_distinct("topic", topics)
    paths = [getattr(part, "path", None) for part in (source, sink, letters)]
    paths.append(getattr(sink, "events", None))
    _check_distinct("file", [str(Path(path).resolve()) for path in paths if path and path != "-"])


def _check_input(source: KafkaInput, tracking: Tracking) -> None:
    source.beginning()
    _check_distinct("topic", [*source.topics])
    if source.by_key and len(source.topics) > 1:
        raise ShoalError("source.by_key reads one topic, so that a key has one partition")
    if source.by_key and tracking.start_from:
        raise ShoalError("tracker.start_from is one graph, and cannot go with source.by_key")
    if source.format in ("avro", "protobuf") and not source.schema_registry:
        raise ShoalError(f"source.format {source.format} needs source.schema_registry")
    if source.format == "debezium":
        if source.by_key:
            raise ShoalError("Debezium's keys name rows, and cannot go with source.by_key")
        if tracking.lasting is False:
            raise ShoalError("Debezium's rows are lasting edges: leave out tracker.lasting")
        times = {name.removeprefix("payload.") for name in source.fields.names("time")}
        if not times <= {"time", *debezium.TIMES}:
            raise ShoalError(
                "leave out source.fields.time: Debezium's events take the time of their commit"
            )


def _check_distinct(kind: str, names: list[str | None]) -> None:
    for name in names:
        if name and names.count(name) > 1:
            raise ShoalError(f"the {kind} {name} is given for two purposes")
