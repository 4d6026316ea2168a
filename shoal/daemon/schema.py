"""The keys of the configuration. docs/configuration.md says what each does."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from shoal.connectors.kafka.settings import Count, Duration, Fields, Limits, Section
from shoal.errors import ShoalError
from shoal.stream.durations import parse_duration

Name = Annotated[str, msgspec.Meta(min_length=1)]


class KafkaInput(Section, tag="kafka", frozen=True):
    topic: Name
    bootstrap_servers: str | list[str] = "127.0.0.1:9092"
    group: Name | None = None
    by_key: bool = False
    fields: Fields = Fields()
    client: dict[str, Any] = {}


class FileInput(Section, tag="file", frozen=True):
    path: Name
    columns: str | list[str] | dict[str, str] | None = None
    time_unit: Literal["s", "ms", "us", "ns", "spreadsheet"] | None = None
    date_order: Literal["dmy", "mdy"] | None = None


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


class Output(Section, frozen=True):
    emit: Literal["changes", "all"] = "changes"


class KafkaOutput(Output, tag="kafka", frozen=True, kw_only=True):
    topic: Name
    bootstrap_servers: str | list[str] | None = None
    nodes_topic: Name | None = None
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


class Tracking(Section, frozen=True):
    method: str = "auto"
    k: int | None = None
    init: str = "auto"
    seed: int = 0
    forget_after: Duration | None = None
    memory_mib: Count | None = None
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
    durations = {
        "window.size": config.window.size,
        "window.idle": config.window.idle,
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
    if twice := config.tracker.options.keys() & {*Tracking.__struct_fields__, "memory", "window"}:
        raise ShoalError(f"tracker.options.{min(twice)} is not an option of a method")
    if isinstance(sink, KafkaOutput):
        topics = [sink.topic, sink.nodes_topic, letters.topic]
        if isinstance(source, KafkaInput):
            together = sink.bootstrap_servers in (None, source.bootstrap_servers)
            topics.append(source.topic if together else None)
        _check_distinct("topic", topics)
    paths = [getattr(part, "path", None) for part in (source, sink, letters)]
    paths.append(getattr(sink, "events", None))
    _check_distinct("file", [str(Path(path).resolve()) for path in paths if path and path != "-"])


def _check_distinct(kind: str, names: list[str | None]) -> None:
    for name in names:
        if name and names.count(name) > 1:
            raise ShoalError(f"the {kind} {name} is given for two purposes")
