"""Prometheus metrics. No label holds a key or an id, so the number of series is bounded."""

from collections.abc import Collection, Iterator
from time import monotonic, time
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from shoal.state.store import Tally
from shoal.stream.durations import SECOND
from shoal.stream.loop import Loop, survey_gap
from shoal.stream.protocols import Rejected, Sink, Snapshot

UPDATE_BUCKETS = (1e-4, 3e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30)
EVENT_KINDS = ("birth", "death", "merge", "split")

# The least seconds between two readings of the gauges.
REFRESH_GAP = 0.25

_COUNTERS = {
    "edges": "Distinct edges in the snapshots made.",
    "snapshots": "Snapshots made.",
    "late_edges": "Edges that joined another window than their time's.",
    "skipped_edges": "Edges left out because the tracker of start_from had seen their windows.",
    "ignored_changes": "Changes that added a lasting edge that was there, or removed none.",
    "bad_records": "Malformed records, which go to the dead letters.",
    "label_changes": "Nodes that got a first or another label.",
    "forgotten_nodes": "Nodes dropped, for silence or for memory.",
    "evicted_pairs": "Pairs dropped to keep within the memory budget.",
    "evicted_nodes": "Nodes dropped to keep within the memory budget.",
    "recoveries": "Times that a stream resumed from its checkpoint after a failure.",
    "checkpoints": "Checkpoints saved.",
    "checkpoint_failures": "Checkpoints that could not be saved.",
    "checkpoint_fallbacks": "Damaged checkpoints passed over.",
    "checkpoint_seconds": "Time spent saving checkpoints.",
}
_SIZES = {
    "nodes": "Nodes held.",
    "pairs": "Pairs held.",
    "communities": "Communities.",
    "memory_bytes": "Memory of the trackers' state.",
}
_GAUGES = {
    **_SIZES,
    "graphs": "Graphs that this worker tracks.",
    "open_windows": "Windows that wait for a partition to pass them.",
    "waiting_edges": "Edges in open windows.",
    "lateness_seconds": "The longest that a partition waits for edges that are out of order.",
    "ready": "1 while edges flow from the source to the sink.",
    "last_snapshot_timestamp_seconds": "Start of the window of the last snapshot.",
    "last_checkpoint_timestamp_seconds": "When the checkpoints last held all that had been read.",
}
_BY_SHARD = {
    "pairs": (GaugeMetricFamily, "A shard's pairs. One that spans two shards counts half at each."),
    "state_bytes": (
        GaugeMetricFamily,
        "Memory of a shard's rows, and its copies of nodes' fields.",
    ),
    "cpu_seconds": (CounterMetricFamily, "CPU time of a shard's worker, since the shard began."),
    "sent_bytes": (CounterMetricFamily, "Bytes that a shard has sent, since it began."),
}


class Metrics(Sink):
    """A sink that counts. Replayed snapshots count too, since they are work done."""

    def __init__(self) -> None:
        disable_created_metrics()
        self.registry = registry = CollectorRegistry()
        self.counts: dict[str, float] = dict.fromkeys(_COUNTERS, 0)
        self.checkpoints = Tally()
        self.written_at = monotonic()
        self.gauges = {
            name: Gauge(f"shoal_{name}", text, registry=registry) for name, text in _GAUGES.items()
        }
        self._update_seconds = Histogram(
            "shoal_update_seconds",
            "Time that the tracker took for a snapshot.",
            buckets=UPDATE_BUCKETS,
            registry=registry,
        )
        self._events = Counter(
            "shoal_events", "Changes in the set of communities.", ["kind"], registry=registry
        )
        self._lag = Gauge(
            "shoal_consumer_lag",
            "Records still to read.",
            ["topic", "partition"],
            registry=registry,
        )
        self.troubles = Gauge(
            "shoal_trouble", "1 while this keeps results from coming.", ["cause"], registry=registry
        )
        self._chains = {
            name: Gauge(
                f"shoal_{name.lower()}",
                f"Chance that a pair {where} goes from one state to another (1 is an edge).",
                ["from", "to"],
                registry=registry,
            )
            for name, where in (("P", "inside a community"), ("Q", "between communities"))
        }
        for kind in EVENT_KINDS:
            self._events.labels(kind)
        self._shards: list[dict[str, Any]] = []
        registry.register(self)  # type: ignore[arg-type]
        ProcessCollector(registry=registry)
        self._last: Snapshot | None = None
        self._stats: dict[tuple[int, str | None], tuple[int, dict[str, Any]]] = {}
        self._lanes: set[tuple[str, int]] = set()
        self._refresh_at = 0.0

    def write(self, snapshot: Snapshot) -> None:
        counts, update = self.counts, snapshot.update
        counts["snapshots"] += 1
        counts["edges"] += update.edges
        counts["late_edges"] += snapshot.late
        counts["ignored_changes"] += update.ignored
        counts["label_changes"] += len(update.changed)
        counts["forgotten_nodes"] += len(update.forgotten)
        self._update_seconds.observe(snapshot.seconds)
        for event in update.events:
            self._events.labels(event.kind).inc()
        self._last, self.written_at = snapshot._replace(tracker=None), monotonic()

    def reject(self, record: Rejected) -> None:
        self.counts["bad_records"] += 1

    def refresh(self, loops: Collection[Loop]) -> None:
        """Read the gauges, on the loops' own thread: a scrape never touches a tracker."""
        started = monotonic()
        if started < self._refresh_at:
            return
        self._read_trackers(loops)
        self._refresh_at = started + max(REFRESH_GAP, survey_gap(started))
        windows = [graph.windows for loop in loops for graph in loop.graphs.values()]
        self.gauges["graphs"].set(len(windows))
        self.gauges["open_windows"].set(sum(map(len, windows)))
        self.gauges["waiting_edges"].set(sum(each.waiting_edges for each in windows))
        self.gauges["lateness_seconds"].set(
            max((w.lateness() for w in windows), default=0) / SECOND
        )
        for loop in loops:
            self.counts["skipped_edges"] += loop.skipped
            loop.skipped = 0
        saved = [loop.ledger.store.current_at for loop in loops if loop.ledger.store]
        if loops:
            self.gauges["last_checkpoint_timestamp_seconds"].set(min(saved, default=time()))
        lag = {
            loop.source.name(lane): records for loop in loops for lane, records in loop.lag.items()
        }
        for lane in self._lanes - lag.keys():
            self._lag.remove(*lane)
        for lane, records in lag.items():
            self._lag.labels(*lane).set(records)
        self._lanes = set(lag)
        if self._last:
            self.gauges["last_snapshot_timestamp_seconds"].set(self._last.time)
            for name, gauge in self._chains.items():
                for before, row in enumerate(self._last.update.parameters.get(name) or ()):
                    for after, chance in enumerate(row):
                        gauge.labels(before, after).set(chance)

    def collect(self) -> Iterator[Metric]:
        """The counters, which are plain numbers so that counting takes no lock."""
        counts = {
            **self.counts,
            "checkpoints": self.checkpoints.saved,
            "checkpoint_failures": self.checkpoints.failures,
            "checkpoint_fallbacks": self.checkpoints.fallbacks,
            "checkpoint_seconds": self.checkpoints.seconds,
        }
        for name, text in _COUNTERS.items():
            yield CounterMetricFamily(f"shoal_{name}", text, counts[name])
        for name, (kind, text) in _BY_SHARD.items():
            family = kind(f"shoal_shard_{name}", text, labels=["shard"])
            for index, stats in enumerate(self._shards):
                family.add_metric([str(index)], stats[name])
            yield family

    def _read_trackers(self, loops: Collection[Loop]) -> None:
        known, self._stats = self._stats, {}
        wholes = [loop.graphs[None] for loop in loops if None in loop.graphs]
        self._shards = [stats for graph in wholes for stats in graph.tracker.shard_stats()]
        for loop in loops:
            for key, graph in loop.graphs.items():
                last, before = known.get((id(loop), key), (None, {}))
                stats = before if last == graph.last else graph.tracker.stats()
                self._stats[id(loop), key] = graph.last, stats
                for name in ("evicted_pairs", "evicted_nodes"):
                    self.counts[name] += max(stats[name] - before.get(name, stats[name]), 0)
        for name in _SIZES:
            self.gauges[name].set(sum(stats[name] for _, stats in self._stats.values()))
