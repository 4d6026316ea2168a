"""Batches of changes to lasting edges, against DF-Louvain's kernel and against reclustering.

The graph has a million edges; `--scale 10` gives ten million. DF-Louvain is built from source:

    pip install "scikit-build-core[pyproject]<0.8" pybind11
    pip install --no-build-isolation df-louvain
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib.util import find_spec
from itertools import islice, repeat

import numpy as np

from benchmarks.harness import Row
from benchmarks.organisation import best_plm, least_error, summed, tracker_for, update_times
from shoal.algorithms.scores import classification_error
from shoal.connectors.habits import Habits, HabitStream
from shoal.state.edges import Edges

NODES, DEGREE, TEAM_SIZE = 100_000, 23, 100
# A batch changes these shares of the edges. There are this many batches of each size.
SHARES, BATCHES = (1e-5, 1e-4, 1e-3, 1e-2), 4


class Frontier:
    """DF-Louvain. Its wrapper builds the graph anew for each batch, which is not counted."""

    def __init__(self, first: Edges, n: int, resolution: float) -> None:
        import df_louvain

        self._update, self._n = df_louvain.run_dynamic_frontier_omp_cpp, n
        self._options = df_louvain.LouvainOptions(resolution=resolution)
        self._ids, self._arcs = np.arange(n).astype(object), self._keys(first, ~first.removed)
        self.found = df_louvain.run_static_omp_cpp(self._triples(self._arcs), n, self._options)

    def update(self, edges: Edges) -> float:
        """Follow a batch, and return the seconds that the kernel reports."""
        gone, added = (self._keys(edges, rows) for rows in (edges.removed, ~edges.removed))
        state = self.found.membership, self.found.vertexWeight, self.found.communityWeight
        lists = map(self._triples, (self._arcs, gone, added))
        self.found = self._update(*lists, *state, self._n, self._options)
        kept = np.delete(self._arcs, np.searchsorted(self._arcs, gone))
        self._arcs = np.insert(kept, np.searchsorted(kept, added), added)
        return self.found.time / 1000

    def _keys(self, edges: Edges, rows: np.ndarray) -> np.ndarray:
        ends = np.array([edges.source[rows], edges.target[rows]])
        return np.sort((ends * self._n + ends[::-1]).ravel())

    def _triples(self, keys: np.ndarray) -> list[tuple[int, int, float]]:
        return list(zip(*(self._ids[end] for end in np.divmod(keys, self._n)), repeat(1.0)))


def organisation(nodes: float, seed: int) -> HabitStream:
    """No ids come after the first snapshot, since DF-Louvain's nodes are fixed."""
    n = max(round(nodes), 10 * TEAM_SIZE)
    return HabitStream(
        Habits(n, n // TEAM_SIZE, None, DEGREE, visitors=0, rings=0, lasting=True), seed
    )


def lasting(scale: float, seed: int) -> Iterator[Row]:
    warm = organisation(10_000 * min(scale, 1), 0)
    update_times(tracker_for(warm.habits), warm, 20)
    stream = organisation(NODES * scale, seed)
    tracker, first = tracker_for(stream.habits), next(stream)
    graph = summed([first], stream.habits, 1.0)
    plm, loading = best_plm(graph, stream.levels[0]), update_times(tracker, [first], 1)[0]
    quality = f"Error {least_error(tracker, stream.levels[0]):.4f} against {plm.error:.4f}"
    yield Row(
        f"Loading {graph.nnz:,} lasting edges", loading, "NetworKit PLM", plm.seconds, quality
    )
    frontier = Frontier(first, graph.shape[0], plm.resolution) if find_spec("df_louvain") else None
    if frontier is None:
        print(f"skipped DF-Louvain: see {__file__}", file=sys.stderr)
    for share in SHARES:
        # Half of the changes are movers' edges. A replaced edge is two changes.
        stream.habits = replace(stream.habits, turnover=share / 4, drift=share / 8)
        batches, teams = list(islice(stream, BATCHES)), stream.levels[0]
        seconds = update_times(tracker, batches, BATCHES).mean()
        name = f"A batch of {np.mean([len(batch.source) for batch in batches]):,.0f} changes"
        quality = f"Error {least_error(tracker, teams):.4f}"
        yield Row(name, seconds, "NetworKit PLM", plm.seconds, quality)
        if frontier:
            theirs = float(np.mean([frontier.update(batch) for batch in batches]))
            error = classification_error(frontier.found.membership[: len(teams)], teams)
            yield Row(name, seconds, "DF-Louvain", theirs, f"{quality} against {error:.4f}")


ROWS: dict[str, Callable[[float, int], Iterator[Row]]] = {"lasting": lasting}
