"""The daemon from Kafka to Kafka, beside a loop that only polls and decodes.

Each is timed from when its clients are connected. The daemon's time ends when its last output is
committed and its checkpoint saved.
"""

import gc
import io
import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from threading import Event
from time import perf_counter
from typing import Any

import fastavro
import msgspec
import numpy as np
from kafka import KafkaConsumer, TopicPartition

import shoal
from benchmarks.harness import Row, timed
from scripts.kafka import Broker
from scripts.registry import Registry
from scripts.rig import Client, simulated
from shoal.connectors.kafka.publishing import arrow_messages
from shoal.connectors.kafka.reader import COLLECTOR_THRESHOLD
from shoal.daemon.config import parse
from shoal.daemon.wiring import Wiring
from shoal.report.live import Live
from shoal.stream.durations import SECOND
from shoal.stream.messages import RECORD_BYTES
from shoal.stream.metrics import Metrics
from shoal.stream.protocols import Batch

WINDOW = 3_600
REPEATS = 2

Decode = Callable[[bytes], Any] | None

NESTED = {"time": "meta.at", "source": "call.caller.id", "target": "call.callee"}
AVRO = {
    "type": "record",
    "name": "Call",
    "fields": [
        {"name": "time", "type": "long"},
        {"name": "source", "type": "string"},
        {"name": "target", "type": "string"},
        {"name": "note", "type": ["null", "string"]},
    ],
}


@contextmanager
def _topic(values: Iterator[bytes], partitions: int = 1) -> Iterator[tuple[Client, Path, int]]:
    """A broker whose topic `edges` holds the values: a client, a folder and their number."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder)) as broker,
        closing(Client(broker.address)) as client,
    ):
        client.create("edges", partitions)
        count = 0
        while part := list(islice(values, 20_000)):
            for number in range(partitions):
                client.send("edges", part[number::partitions], partition=number)
            count += len(part)
        thresholds = gc.get_threshold()
        gc.set_threshold(COLLECTOR_THRESHOLD)  # As `shoal run` does, and here for the peer too.
        try:
            yield client, Path(folder), count
        finally:
            gc.set_threshold(*thresholds)


def _poll_seconds(client: Client, count: int, fetch_bytes: int, decode: Decode) -> float:
    consumer = KafkaConsumer(
        bootstrap_servers=client.address,
        auto_offset_reset="earliest",
        max_partition_fetch_bytes=fetch_bytes,
        metrics_enabled=False,
    )
    with closing(consumer):
        consumer.assign([partition := TopicPartition("edges", 0)])
        consumer.position(partition)
        started = perf_counter()
        while count:
            for records in consumer.poll(1000).values():
                count -= len([decode(record.value) for record in records] if decode else records)
        return perf_counter() - started


def _daemon_seconds(
    client: Client, folder: Path, snapshots: int, name: str, source: dict[str, Any], shards: int = 1
) -> float:
    config = {
        "source": {
            "type": "kafka",
            "bootstrap_servers": client.address,
            "topic": "edges",
            **source,
        },
        "window": {"size": WINDOW},
        "tracker": {"shards": shards},
        "sink": {"type": "kafka", "topic": name},
        "checkpoint": {"path": str(folder / name)},
    }
    metrics = Metrics()
    wiring = Wiring(parse(config), metrics.checkpoints, Event())
    with ExitStack() as stack:
        wiring.connect(stack)
        loop = stack.enter_context(
            wiring.loop(None, {"metrics": metrics, "page": Live(metrics.registry).sink(None)})
        )
        started = perf_counter()
        while metrics.counts["snapshots"] < snapshots:
            loop.step()
            metrics.refresh([loop])
        loop.ledger.checkpoint()
        return perf_counter() - started


def _track(stream: list[np.ndarray], lasting: bool) -> dict[str, int]:
    tracker = shoal.Tracker(lasting=lasting)
    for edges in stream:
        tracker.update(edges)
    return {str(node): label for node, label in tracker.partition().to_dict().items()}


def _compare(
    name: str, stream: list[np.ndarray], values: Iterator[bytes], decode: Decode, **source: Any
) -> Row:
    """`values` must end with an edge of a later window, which closes the stream's last.

    With nothing to `decode`, the peer is the slower of polling and the tracker alone.
    """
    tracking, truth = timed(lambda: _track(stream, source.get("format") == "debezium"), REPEATS)
    with _topic(values) as (client, folder, count):
        polling = min(_poll_seconds(client, count, size << 20, decode) for size in (1, 4, 16))
        seconds = min(
            _daemon_seconds(client, folder, len(stream), f"out{n}", source) for n in range(REPEATS)
        )
        labels = {}
        for record in client.read("out0"):
            labels.update(zip(record.get("nodes", ()), record.get("communities", ()), strict=True))
    if labels != truth:
        raise RuntimeError(f"{name}: the daemon's labels are not those of the tracker alone")
    note = f"{count:,} records; the tracker alone takes {tracking:.2f} s"
    if not decode and tracking > polling:
        return Row(name, seconds, "the tracker alone", tracking, note)
    return Row(name, seconds, f"a loop that polls{' and decodes' * bool(decode)}", polling, note)


def _stream(nodes: int, count: int, seed: int) -> list[np.ndarray]:
    model = simulated(seed, nodes=max(nodes, 400), k=20, degree=10, drift=0.002)
    return list(islice(model, count))


def _edges(stream: list[np.ndarray]) -> Iterator[tuple[int, str, str]]:
    for t, edges in enumerate([*stream, stream[0][:1]]):
        yield from ((t * WINDOW, str(source), str(target)) for source, target in edges.tolist())


def _json(name: str, stream: list[np.ndarray], shape: Callable[..., Any], **source: Any) -> Row:
    values = (json.dumps(shape(*edge)).encode() for edge in _edges(stream))
    return _compare(f"Kafka to Kafka, {name}", stream, values, msgspec.json.decode, **source)


def arrow_batches(scale: float, seed: int) -> Iterator[Row]:
    stream = _stream(int(200_000 * scale), 20, seed)
    batches = (
        Batch(np.full(len(edges), t * WINDOW * SECOND), *np.ascontiguousarray(edges.T))
        for t, edges in enumerate([*stream, stream[0][:1]])
    )
    values = (value for batch in batches for *_, value in arrow_messages(batch, RECORD_BYTES))
    yield _compare("Kafka to Kafka, Arrow batches", stream, values, None)


def json_edges(scale: float, seed: int) -> Iterator[Row]:
    def flat(time: int, source: str, target: str) -> Any:
        return {"time": time, "source": source, "target": target}

    yield _json("one JSON edge per message", _stream(int(2_000 * scale), 50, seed), flat)


def nested_json(scale: float, seed: int) -> Iterator[Row]:
    def nested(time: int, source: str, target: str) -> Any:
        call = {"caller": {"id": source, "region": "north"}, "callee": target}
        return {"meta": {"at": time, "version": 3}, "call": call}

    yield _json("nested JSON", _stream(int(2_000 * scale), 50, seed), nested, fields=NESTED)


def debezium_events(scale: float, seed: int) -> Iterator[Row]:
    def created(time: int, source: str, target: str) -> Any:
        origin = {"connector": "postgresql", "db": "shop", "table": "follows", "ts_ms": time * 1000}
        row = {"source": source, "target": target}
        return {"before": None, "after": row, "source": origin, "op": "c", "ts_ms": time * 1000}

    stream = _stream(int(2_000 * scale), 50, seed)
    yield _json("Debezium's events", stream, created, format="debezium")


def avro_edges(scale: float, seed: int) -> Iterator[Row]:
    stream, schema = _stream(int(2_000 * scale), 50, seed), fastavro.parse_schema(AVRO)

    def framed(number: int, edge: tuple[int, str, str]) -> bytes:
        fields = dict(zip(("time", "source", "target"), edge, strict=True))
        fastavro.schemaless_writer(body := io.BytesIO(), schema, fields)
        return number.to_bytes(5) + body.getvalue()

    def decode(value: bytes) -> Any:
        return fastavro.schemaless_reader(io.BytesIO(value[5:]), schema)

    with tempfile.TemporaryDirectory() as folder, Registry(Path(folder)) as registry:
        number = registry.register("edges-value", json.dumps(AVRO))
        values = (framed(number, edge) for edge in _edges(stream))
        source = {"schema_registry": {"url": registry.url}}
        yield _compare("Kafka to Kafka, Avro", stream, values, decode, **source)


def two_shards(scale: float, seed: int) -> Iterator[Row]:
    """The broker, the daemon and its two workers share the cores."""
    stream = _stream(int(20_000 * scale), 20, seed)
    edges = list(_edges(stream))
    names = "time", "source", "target"
    values = (json.dumps(dict(zip(names, e, strict=True))).encode() for e in edges + edges[-1:])
    with _topic(values, 2) as (client, folder, count):
        one, two = (
            min(
                _daemon_seconds(client, folder, len(stream), f"out{shards}-{n}", {}, shards)
                for n in range(REPEATS)
            )
            for shards in (1, 2)
        )
        if client.read("out1-0") != client.read("out2-0"):
            raise RuntimeError("two shards do not write what one process does")
    name = "Kafka to Kafka, one JSON edge per message, on two shards"
    yield Row(name, two, "one process", one, f"{count:,} records")


ROWS: dict[str, Callable[[float, int], Iterator[Row]]] = {
    "kafka-arrow": arrow_batches,
    "kafka-json": json_edges,
    "kafka-nested": nested_json,
    "kafka-avro": avro_edges,
    "kafka-debezium": debezium_events,
    "kafka-shards": two_shards,
}
