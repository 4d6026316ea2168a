"""One graph on Dask's workers, each in a network namespace, against one process on one core.

    python -m benchmarks.shards [--scale 1] [--seed 0] [ROW ...]

It needs Linux, and runs itself in a namespace of its own.
"""

import argparse
import os
import socket
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet

from benchmarks.habit_rows import organisation
from benchmarks.harness import line, table
from scripts.cluster import ISOLATED, Dask, Network
from shoal import Partition, Tracker
from shoal.algorithms.simulation import Model, Simulation
from shoal.api.track import follow, sharding
from shoal.cluster.session import QUIET
from shoal.connectors.files.reading import Reading
from shoal.connectors.files.spread import open_log
from shoal.connectors.habits import WEEK
from shoal.state.edges import Edges
from shoal.stream.durations import SECOND, Window
from shoal.stream.protocols import Sink, Snapshot

MEMBERS = 1_000_000
SNAPSHOTS, TIMED = 4 * WEEK - 2, 2 * WEEK
AMPLE = 1 << 40
CORES = sorted(os.sched_getaffinity(0))


class Cost(NamedTuple):
    """Of the last `TIMED` snapshots, but for the state."""

    edges: int
    seconds: float
    coordinator_cpu: float
    shard_cpu: float
    shard_state: int
    between: int
    """Bytes between workers,"""
    beside: int
    """and between them and the coordinator or the scheduler."""
    labels: bytes


class Meter(Sink):
    def __init__(self, network: Network | None) -> None:
        self._network, self._readings = network, list[np.ndarray]()

    def write(self, snapshot: Snapshot) -> None:
        assert snapshot.tracker
        self.read(snapshot.tracker)

    def read(self, tracker: Tracker) -> None:
        cpu = [each["cpu_seconds"] for each in tracker.shard_stats()] or [time.process_time()]
        traffic = self._network.traffic() if self._network else (0, 0)
        self._readings.append(np.array([time.perf_counter(), time.process_time(), *traffic, *cpu]))

    def cost(self, tracker: Tracker, edges: int) -> Cost:
        seconds, own, between, beside, *cpu = self._readings[-1] - self._readings[-1 - TIMED]
        state = max([each["state_bytes"] for each in tracker.shard_stats()] or [held(tracker)])
        labels = tracker.partition().labels.tobytes()
        return Cost(edges, seconds, own, max(cpu), state, between, beside, labels)


def held(tracker: Tracker) -> int:
    """The bytes of one process's arrays, counted as a shard's are."""

    def size(tree: object) -> int:
        return (
            sum(map(size, tree.values())) if isinstance(tree, dict) else getattr(tree, "nbytes", 0)
        )

    return size(tracker.state()) + tracker._nodes.index.nbytes


class Bench:
    def __init__(self, stack: ExitStack, scale: float, seed: int) -> None:
        self.folder = Path(stack.enter_context(TemporaryDirectory()))
        self.network, self.scale, self.seed = Network(stack), scale, seed

    @contextmanager
    def workers(self, count: int, *options: str) -> Iterator[dict[str, object]]:
        """A tracker's settings. Each worker has one thread, and they take the cores in turn."""
        if count == 1:
            os.sched_setaffinity(0, CORES[:1])
            yield {"memory": AMPLE}
            os.sched_setaffinity(0, CORES)
            return
        with Dask(self.folder, self.network, QUIET) as self.dask:
            for index in range(count):
                pinned = ["taskset", "-c", str(CORES[index])] if count <= len(CORES) else []
                self.dask.add_worker(*options, prefix=pinned)
            settings = {"memory": AMPLE, "shards": count, "scheduler": self.dask.address}
            with Tracker(**settings) as tracker:  # Loads every kernel.
                for edges in islice(organisation(20_000, 0), 2 * WEEK):
                    tracker.update(edges)
            yield settings

    def snapshots(self) -> list[Edges]:
        return list(islice(organisation(MEMBERS * self.scale, self.seed), SNAPSHOTS))

    def given(self, snapshots: list[Edges], count: int) -> Cost:
        """The coordinator is given the edges."""
        meter = Meter(self.network)
        with self.workers(count) as settings, Tracker(**settings) as tracker:
            for edges in snapshots:
                tracker.update(edges)
                meter.read(tracker)
            return meter.cost(tracker, _timed_edges(snapshots))

    def read(self, path: Path, edges: int, count: int) -> Cost:
        """The workers have read the edges, as for `shoal track`."""
        meter = Meter(self.network)
        with (
            self.workers(count) as settings,
            sharding(settings) as crew,
            open_log(path, Reading(lasting=False), crew) as log,
        ):
            tracker = follow(log, Window(SECOND), [meter], "changes", "main", settings, crew)[None]
            with tracker:
                return meter.cost(tracker, edges)


def _timed_edges(snapshots: list[Edges]) -> int:
    return sum(len(edges.source) for edges in snapshots[-TIMED:])


def _costs(counts: Iterable[int], run: Callable[[int], Cost]) -> None:
    head = (
        "Shards;Largest state;Its CPU;Coordinator's CPU;Speed;Between workers;With the coordinator"
    )
    one = run(1)
    print(
        f"One core: {one.seconds / one.edges * 1e9:.0f} ns an edge, {one.shard_state >> 20:,} MiB"
    )
    print(table(head))
    for count in counts:
        cost = run(count)
        assert cost.labels == one.labels
        shares = cost.shard_state / one.shard_state, cost.shard_cpu / one.shard_cpu
        cells = [count, *(f"{count * share:.2f} / N" for share in shares)]
        cells += [
            f"{cost.coordinator_cpu / one.shard_cpu:.2f}",
            f"{one.seconds / cost.seconds:.2f}×",
        ]
        print(line([*cells, *(f"{n / cost.edges:.0f} B" for n in cost[5:7])]), flush=True)


def parquet(bench: Bench, counts: Iterable[int] = (2, 4, 8)) -> None:
    snapshots, path = bench.snapshots(), bench.folder / "log.parquet"
    schema = pa.schema(dict.fromkeys(["time", "source", "target"], pa.int64()))
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for t, (source, target, *_) in enumerate(snapshots):
            writer.write_table(pa.table([np.full(len(source), t), source, target], schema), 1 << 18)
    edges = _timed_edges(snapshots)
    del snapshots
    _costs(counts, lambda count: bench.read(path, edges, count))


def arrays(bench: Bench) -> None:
    snapshots = bench.snapshots()
    _costs([2], lambda count: bench.given(snapshots, count))


def memory(bench: Bench, limit: int = 2 << 30) -> None:
    """Dask's nanny ends a worker that nears its limit. The block model repeats few pairs, so the
    memory fills soon."""
    nodes = round(2.2 * MEMBERS * bench.scale)
    model = Model.planted(nodes, nodes // 1100, degree=6, mixing=0.1, p11=0.05)
    snapshots = list(islice(Simulation(model, bench.seed), 10))
    with bench.workers(8, "--memory-limit", str(limit)) as settings, Tracker(**settings) as tracker:
        for edges in snapshots:
            tracker.update(edges)
        tracker.save(bench.folder / "large.shoal")
        stats, peak = tracker.stats(), _peak(bench)
    print(
        f"8 workers, each limited to {limit >> 20:,} MiB, hold {stats['memory_bytes'] >> 20:,} MiB "
        f"of state, with {stats['evicted_pairs']} pairs evicted. The largest peaks at {peak:,} MiB",
        flush=True,
    )


def hub(bench: Bench) -> None:
    """Node 0 meets a tenth of the others in each snapshot, which has as many edges within groups.
    So few would not show the groups, so they are given."""
    n, random = round(10 * MEMBERS * bench.scale), np.random.default_rng(bench.seed)
    given, order = Partition(np.arange(n), np.arange(n) // 1000, np.ones(n)), random.permutation(n)
    with (
        bench.workers(4, "--memory-limit", "4GiB") as settings,
        Tracker(init=given, **settings) as tracker,
    ):
        for t in range(20):
            if t == 10:
                before = [each["cpu_seconds"] for each in tracker.shard_stats()]
            ends = random.integers(n, size=n // 10)
            mates = ends // 1000 * 1000 + random.integers(1000, size=len(ends))
            tracker.update(Edges(np.append(ends, order[t % 10 :: 10]), np.append(mates, 0 * ends)))
        stats, peak = tracker.shard_stats(), _peak(bench)
    print(f"With a hub of {n:,} neighbours on shard 0, no worker passes {peak:,} MiB")
    rows = [
        (shard, f"{each['state_bytes'] >> 20:,} MiB", f"{(each['cpu_seconds'] - start) / 10:.2f} s")
        for shard, (each, start) in enumerate(zip(stats, before, strict=True))
    ]
    print(table("Shard;State;CPU for a snapshot", rows), flush=True)


def _peak(bench: Bench) -> int:
    """The most MiB that any worker's process has held."""
    tops = [psutil.Process(worker.pid) for worker in bench.dask.workers]
    pids = [each.pid for top in tops for each in (top, *top.children(recursive=True))]
    texts = (Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return max(int(text.partition("VmHWM:")[2].split()[0]) for text in texts) >> 10


ROWS = {"parquet": parquet, "arrays": arrays, "memory": memory, "hub": hub}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=[*ROWS], metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if len(socket.if_nameindex()) > 1:
        os.execvp(
            ISOLATED[0], [*ISOLATED, sys.executable, "-m", "benchmarks.shards", *sys.argv[1:]]
        )
    os.environ["NUMBA_NUM_THREADS"] = "1"
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])
    with Tracker() as tracker:
        for edges in islice(organisation(20_000, 0), 2 * WEEK):
            tracker.update(edges)
    with ExitStack() as stack:
        bench = Bench(stack, given.scale, given.seed)
        for name in given.rows:
            ROWS[name](bench)


if __name__ == "__main__":
    main()
