"""`Tracker()` on the block model: against reclustering, and against itself as ids and K change."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import shoal
from benchmarks import peers
from benchmarks.harness import Row, timed
from shoal import Partition, Tracker
from shoal.algorithms.scores import classification_error
from shoal.algorithms.simulation import Model, Simulation

NODES, DEGREE, COMMUNITIES, SNAPSHOTS = 200_000, 10, 20, 30
# Updates are timed from this one on; before it, the first communities are being searched for.
WARM = 10
DECAY = 0.6


class Run(NamedTuple):
    tracker: Tracker
    seconds: np.ndarray
    error: float

    @property
    def mean(self) -> float:
        return float(self.seconds[WARM:].mean())


def simulation(nodes: float, seed: int, k: int = COMMUNITIES) -> Simulation:
    settings = {"mixing": 0.4, "p11": 0.6, "q11": 0.3, "drift": 0.01, "degree_tail": 3.5}
    return Simulation(Model.planted(round(nodes), k, DEGREE, **settings), seed)


def error_of(found: Partition, truth: np.ndarray) -> float:
    labels = np.full(len(truth), -1)
    labels[[int(str(node).removeprefix("user-")) for node in found.nodes]] = found.labels
    return classification_error(labels, truth)


def follow(source: Simulation, snapshots: Iterable[Any] | None = None) -> Run:
    """Time each update, with the partition that follows it. Edges come in random order."""
    tracker, seconds = Tracker(), []
    for edges in shuffled(source) if snapshots is None else snapshots:
        took, found = timed(lambda edges=edges: tracker.update(edges) and tracker.partition())
        seconds.append(took)
    return Run(tracker, np.array(seconds), error_of(found, source.labels))


def shuffled(source: Simulation, count: int = SNAPSHOTS) -> Iterator[np.ndarray]:
    random = np.random.default_rng(0)
    return (edges[random.permutation(len(edges))] for edges in islice(source, count))


def warm_up() -> None:
    """Load every kernel, as a daemon has after its first minutes."""
    follow(simulation(60_000, 0))


def stream(scale: float, seed: int, nodes: int = NODES) -> Iterator[Row]:
    warm_up()
    source = simulation(nodes * scale, seed)
    snapshots = list(shuffled(source))
    run = follow(source, snapshots)
    graph = peers.decayed(snapshots, source.model.nodes, DECAY)
    name = f"An update of the block model, {source.model.nodes:,} nodes"
    for peer, method in (("NetworKit PLM", peers.plm), ("igraph Leiden", peers.leiden)):
        seconds, labels = timed(method(graph), repeats=2)
        quality = f"Error {run.error:.4f} against {classification_error(labels, source.labels):.4f}"
        yield Row(name, run.mean, peer, seconds, quality)
    worst, median = run.seconds[WARM:].max(), np.median(run.seconds[WARM:])
    quality = f"The first {WARM} take {run.seconds[:WARM].sum():.1f} s together"
    yield Row("The slowest update", worst, "The median", median, quality)


def strings(scale: float, seed: int) -> Iterator[Row]:
    def named(ids: np.ndarray) -> pa.Array:
        return pc.binary_join_element_wise("user-", pa.array(ids).cast(pa.string()), "")

    warm_up()
    plain, source = follow(simulation(NODES * scale, seed)), simulation(NODES * scale, seed)
    tables = (pa.table([*map(named, e.T)], ["source", "target"]) for e in shuffled(source))
    run = follow(source, tables)
    quality = f"error {run.error:.4f} against {plain.error:.4f}"
    yield Row("String ids from Arrow", run.mean, "Integers", plain.mean, quality)


def communities(scale: float, seed: int) -> Iterator[Row]:
    warm_up()
    k = max(round(5000 * scale), 1)
    few, many = (follow(simulation(NODES * scale, seed, count)) for count in (COMMUNITIES, k))
    quality = f"{many.tracker.stats()['communities']} found, error {many.error:.4f}"
    yield Row(f"{k} communities", many.mean, str(COMMUNITIES), few.mean, quality)


def small_updates(scale: float, seed: int) -> Iterator[Row]:
    medians = []
    for nodes in (1000, 1_000_000 * scale):
        source = simulation(nodes, seed)
        tracker = follow(source, shuffled(source, WARM)).tracker
        edges = np.concatenate(list(shuffled(source, 1 + int(6000 / nodes))))
        batches = np.split(edges[:30_000], 300)
        medians.append(np.median([timed(partial(tracker.update, part))[0] for part in batches]))
    small, large = medians
    yield Row("100 edges, large state", large, "1,000 nodes", small)


def checkpoints(scale: float, seed: int) -> Iterator[Row]:
    times = []
    with tempfile.TemporaryDirectory() as folder:
        for nodes in (NODES * scale / 10, NODES * scale):
            source, path = simulation(nodes, seed), Path(folder, "state")
            tracker = follow(source, shuffled(source, WARM)).tracker
            saving = timed(partial(tracker.save, path), repeats=3)[0]
            times.append((saving, timed(partial(Tracker.load, path), repeats=3)[0]))
    for name, small, large in zip(("save", "load"), *times, strict=True):
        yield Row(f"{name}, 10x the edges", large, "1x", small)


def starts(scale: float, seed: int) -> Iterator[Row]:
    """`shoal track` on a small file, twice, from a copy of the package that cannot be written."""
    with tempfile.TemporaryDirectory() as folder:
        package, cache = Path(folder, "shoal"), Path(folder, "cache")
        shutil.copytree(shoal.__path__[0], package, ignore=shutil.ignore_patterns("__pycache__"))
        for directory, _, _ in list(os.walk(package)):
            Path(directory, "__pycache__").touch()  # Unlike a permission, this stops root too.
        environment = os.environ | {"XDG_CACHE_HOME": str(cache)}

        def run(*words: str) -> None:
            command = [sys.executable, "-m", "shoal", *words]
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)

        run("simulate", "--nodes=300", f"--seed={seed}", "--out=edges.csv")
        track = partial(run, "track", "edges.csv", "--window=1", "--out=labels.csv")
        first = timed(track)[0]
        kernels = {path: path.stat().st_mtime_ns for path in cache.rglob("*.nbc")}
        second = timed(track)[0]
        compiled = sum(kernels.get(p) != p.stat().st_mtime_ns for p in cache.rglob("*.nbc"))
    quality = f"{len(kernels)} kernels compiled, then {compiled}"
    yield Row("second start", second, "first", first, quality)


ROWS: dict[str, Callable[[float, int], Iterator[Row]]] = {
    "stream": stream,
    "stream-20k": partial(stream, nodes=20_000),
    "stream-2k": partial(stream, nodes=2000),
    "strings": strings,
    "communities": communities,
    "small-updates": small_updates,
    "checkpoints": checkpoints,
    "starts": starts,
}
