"""Planted graphs for the static methods, in the form that each peer takes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from benchmarks.harness import timed
from shoal.algorithms.connectivity import components
from shoal.algorithms.graph import Graph, from_edges
from shoal.algorithms.simulation import Model, Simulation
from shoal.algorithms.static import cluster

DEGREE, MIXING = 20, 0.3
# Short calls are repeated, about this many edges' worth, and the best time counts.
REPEATED_EDGES, MOST_REPEATS = 3_000_000, 20


class Planted(NamedTuple):
    """A connected graph with known communities."""

    graph: Graph
    edges: np.ndarray
    truth: np.ndarray

    def matrix(self) -> csr_matrix:
        upper = csr_matrix((np.ones(len(self.edges)), tuple(self.edges.T)), (self.graph.n,) * 2)
        return upper + upper.T

    def igraph(self) -> Any:
        import igraph

        return igraph.Graph(self.graph.n, self.edges)

    def networkit(self) -> Any:
        import networkit

        ends = tuple(np.ascontiguousarray(self.edges.T, np.uint64))
        return networkit.GraphFromCoo(ends, n=self.graph.n)

    def timed(self, work: Callable[[], Any]) -> tuple[float, Any]:
        return timed(work, min(max(REPEATED_EDGES // len(self.edges), 1), MOST_REPEATS))


def planted(edges: float, seed: int, k: int | None = None) -> Planted:
    """About this many edges, with unequal degrees, in k communities (default: about √n / 3)."""
    n = max(int(2 * edges / DEGREE), 200)
    model = Model.planted(n, k or int(n**0.5 / 3), degree=DEGREE, mixing=MIXING, degree_tail=3)
    simulation = Simulation(model, seed)
    shuffle = np.random.default_rng(seed).permutation(n)
    whole = from_edges(n, *shuffle[next(simulation)].T)
    pieces = components(whole)
    giant = np.flatnonzero(pieces == np.bincount(pieces).argmax())
    graph = whole.subgraph(giant)
    pairs = np.column_stack([graph.rows(), graph.indices])
    truth = simulation.labels[np.argsort(shuffle)][giant]
    # In order, which suits the peers best: their graphs keep the order that edges come in.
    return Planted(graph, pairs[pairs[:, 0] < pairs[:, 1]].astype(np.int64), truth)


def ours(case: Planted, method: str, seed: int, k: int | None = None) -> tuple[float, np.ndarray]:
    cluster(planted(0, seed).graph, method, k)  # loads the kernels
    return case.timed(lambda: cluster(case.graph, method, k, seed))
