"""The daemon from Kafka to Kafka, beside a loop that only polls and the tracker alone.

Each is timed from when its clients are connected. The daemon's time ends when its last output is
committed and its checkpoint saved.
"""

import gc
import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from threading import Event
from time import perf_counter

import numpy as np
from kafka import KafkaConsumer, TopicPartition

import shoal
from benchmarks.harness import Row, timed
from scripts.kafka import Broker
from scripts.rig import Client, simulated
from shoal.connectors.kafka.publishing import arrow_messages
from shoal.connectors.kafka.source import COLLECTOR_THRESHOLD
from shoal.daemon.config import parse
from shoal.daemon.wiring import Wiring
from shoal.report.sink import TimelineSink
from shoal.stream.durations import SECOND
from shoal.stream.messages import RECORD_BYTES
from shoal.stream.metrics import Metrics

WINDOW = 3_600
REPEATS = 2


@contextmanager
def _topic(values: Iterator[bytes]) -> Iterator[tuple[Client, Path, int]]:
    """A broker whose topic `edges` holds the values: a client, a folder and their number."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder)) as broker,
        closing(Client(broker.address)) as client,
    ):
        client.create("edges")
        count = 0
        while part := list(islice(values, 20_000)):
            client.send("edges", part)
            count += len(part)
        thresholds = gc.get_threshold()
        gc.set_threshold(COLLECTOR_THRESHOLD)  # As `shoal run` does, and here for the peer too.
        try:
            yield client, Path(folder), count
        finally:
            gc.set_threshold(*thresholds)


def _poll_seconds(client: Client, count: int, fetch_bytes: int) -> float:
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
            count -= sum(map(len, consumer.poll(1000).values()))
        return perf_counter() - started


def _daemon_seconds(client: Client, folder: Path, snapshots: int, name: str) -> float:
    config = {
        "source": {"type": "kafka", "bootstrap_servers": client.address, "topic": "edges"},
        "window": {"size": WINDOW},
        "sink": {"type": "kafka", "topic": name},
        "checkpoint": {"path": str(folder / name)},
    }
    metrics = Metrics()
    wiring = Wiring(parse(config), [metrics, TimelineSink()], metrics.checkpoints, Event())
    with ExitStack() as stack:
        wiring.connect(stack)
        loop = stack.enter_context(wiring.loop(None))
        started = perf_counter()
        while metrics.counts["snapshots"] < snapshots:
            loop.step()
            metrics.refresh([loop])
        loop.ledger.checkpoint()
        return perf_counter() - started


def _track(stream: list[np.ndarray]) -> dict[str, int]:
    tracker = shoal.Tracker()
    for edges in stream:
        tracker.update(edges)
    return {str(node): label for node, label in tracker.partition().to_dict().items()}


def _compare(
    name: str, stream: list[np.ndarray], values: Iterator[bytes], target: float, with_tracker: bool
) -> Row:
    """`values` must end with an edge of a later window, which closes the stream's last."""
    tracking, truth = timed(lambda: _track(stream), REPEATS)
    with _topic(values) as (client, folder, count):
        polling = min(_poll_seconds(client, count, size << 20) for size in (1, 4, 16))
        seconds = min(
            _daemon_seconds(client, folder, len(stream), f"out{n}") for n in range(REPEATS)
        )
        labels = {}
        for record in client.read("out0"):
            labels.update(zip(record.get("nodes", ()), record.get("communities", ()), strict=True))
    slower = with_tracker and tracking > polling
    peer, peer_seconds = (
        ("the tracker alone", tracking) if slower else ("a bare poll loop", polling)
    )
    same = labels == truth
    quality = f"{'the same labels as' if same else 'other labels than'} the tracker alone"
    return Row(
        name, seconds, peer, peer_seconds, peer_seconds / seconds, target, False, quality, same
    )


def _stream(nodes: int, count: int, seed: int) -> list[np.ndarray]:
    model = simulated(seed, nodes=max(nodes, 400), k=20, degree=10, drift=0.002)
    return list(islice(model, count))


def arrow_batches(scale: float, seed: int) -> Iterator[Row]:
    stream = _stream(int(200_000 * scale), 20, seed)
    values = (
        value
        for t, edges in enumerate([*stream, stream[0][:1]])
        for _, value in arrow_messages(
            np.full(len(edges), t * WINDOW * SECOND), *np.ascontiguousarray(edges.T), RECORD_BYTES
        )
    )
    yield _compare("Kafka to Kafka, Arrow batches", stream, values, 0.5, with_tracker=True)


def json_edges(scale: float, seed: int) -> Iterator[Row]:
    stream = _stream(int(2_000 * scale), 50, seed)
    values = (
        json.dumps({"time": t * WINDOW, "source": str(source), "target": str(target)}).encode()
        for t, edges in enumerate([*stream, stream[0][:1]])
        for source, target in edges.tolist()
    )
    yield _compare("Kafka, one JSON edge per message", stream, values, 0.7, with_tracker=False)


ROWS: dict[str, Callable[[float, int], Iterator[Row]]] = {
    "kafka-arrow": arrow_batches,
    "kafka-json": json_edges,
}
