"""`Tracker()` on streams with habits: against reclustering, and against itself on other edges."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from benchmarks.harness import Row, peak_megabytes
from benchmarks.organisation import best_plm, least_error, summed, tracker_for, update_times
from shoal import Tracker
from shoal.connectors.habits import WEEK, Habits, HabitStream
from shoal.state.edges import Edges

DEGREE, DECAY = 10, 0.9
# A run ends on a Friday. Its time is that of the last two weeks' updates, per working day.
SNAPSHOTS, TIMED, WORKING_DAYS = 4 * WEEK - 2, 2 * WEEK, 10


class Run(NamedTuple):
    tracker: Tracker
    seconds: np.ndarray
    error: float

    @property
    def daily(self) -> float:
        return float(self.seconds[-TIMED:].sum() / WORKING_DAYS)


def organisation(nodes: float, seed: int, **kinds: bool) -> HabitStream:
    return HabitStream(Habits(max(round(nodes), 100), degree=DEGREE, **kinds), seed)


def follow(stream: HabitStream, snapshots: list[Edges] | None = None) -> Run:
    tracker = tracker_for(stream.habits)
    seconds = update_times(tracker, snapshots or stream, SNAPSHOTS)
    return Run(tracker, seconds, least_error(tracker, stream.levels[0]))


def warm_up(scale: float, **kinds: bool) -> None:
    """Load every kernel, as a daemon has after its first minutes."""
    follow(organisation(20_000 * min(scale, 1), 0, **kinds))


def habits(scale: float, seed: int, nodes: int = 200_000) -> Iterator[Row]:
    """PLM clusters the square root of the decayed sum once, which tempers strong ties."""
    warm_up(scale)
    stream = organisation(nodes * scale, seed)
    snapshots = list(islice(stream, SNAPSHOTS))
    run = follow(stream, snapshots)
    peer = best_plm(summed(snapshots, stream.habits, DECAY).sqrt(), stream.levels[0])
    name = f"An update with habits, {stream.habits.nodes:,} members"
    quality = f"Error {run.error:.4f} against {peer.error:.4f}"
    yield Row(name, run.daily, "NetworKit PLM", peer.seconds, quality)
    quality = f"Update {run.seconds.argmax() + 1} of {SNAPSHOTS}"
    yield Row("The slowest update", run.seconds.max(), "NetworKit PLM", peer.seconds, quality)


def kinds(scale: float, seed: int) -> Iterator[Row]:
    """Each kind has as many edges as the plain stream. Two modes have twice the nodes."""
    warm_up(scale)
    plain = follow(organisation(50_000 * scale, seed))
    for kind in ("weighted", "directed", "bipartite"):
        warm_up(scale, **{kind: True})
        run = follow(organisation(50_000 * scale, seed, **{kind: True}))
        quality = f"Error {run.error:.4f} against {plain.error:.4f}"
        yield Row(f"An update, {kind}", run.daily, "Plain edges", plain.daily, quality)


def tenfold(scale: float, seed: int) -> Iterator[Row]:
    warm_up(scale)
    stream = organisation(500_000 * scale, seed)
    next(stream)
    bare = peak_megabytes()  # Kernels, the simulation and a snapshot.
    del stream
    small, large = (follow(organisation(n * scale, seed)) for n in (50_000, 500_000))
    quality = (
        f"Error {large.error:.4f} against {small.error:.4f}; the peak rose by "
        f"{peak_megabytes() - bare:,.0f} MB, for a state of "
        f"{large.tracker.stats()['memory_bytes'] >> 20:,} and a budget of "
        f"{large.tracker.settings['memory'] >> 20:,}"
    )
    name = f"An update, {round(500_000 * scale):,} members"
    yield Row(name, large.daily, "A tenth of them", small.daily, quality)


def noise(scale: float, seed: int) -> Iterator[Row]:
    """Streams with no communities, at as many edges per snapshot as the one with habits."""
    warm_up(scale)
    warm_up(scale, bipartite=True)
    stream, random = organisation(50_000 * scale, seed), np.random.default_rng(seed)
    usual, n = follow(stream).daily, stream.habits.nodes
    size = n * DEGREE // 2
    two_modes = (Edges(*random.integers([[2 * n], [n // 5]], size=(2, size))) for _ in count())
    new_ids = (Edges(*random.integers(t * n, (t + 1) * n, (2, size))) for t in count())
    for name, tracker, snapshots in (
        (f"Two-mode noise, {2 * n + n // 5:,} nodes", Tracker(bipartite=True), two_modes),
        (f"Only new ids, {n:,} per snapshot", Tracker(), new_ids),
    ):
        seconds = update_times(tracker, snapshots, SNAPSHOTS)
        quality = (
            f"{tracker.stats()['communities']:,} communities; "
            f"the slowest update takes {seconds.max():.2g} s"
        )
        yield Row(name, seconds.mean(), "As many edges with habits", usual, quality)


ROWS: dict[str, Callable[[float, int], Iterator[Row]]] = {
    "habits": habits,
    "habits-20k": partial(habits, nodes=20_000),
    "habits-2k": partial(habits, nodes=2000),
    "kinds": kinds,
    "tenfold": tenfold,
    "noise": noise,
}
