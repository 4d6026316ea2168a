"""The static methods beside their peers. Each side is timed from a graph of its own kind.

The `bayesian` row needs GRAPH_TOOL_PYTHON, an interpreter that has graph-tool:

    micromamba create -y -p DIR -c conda-forge graph-tool-base    # then DIR/bin/python
"""

import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from benchmarks.harness import Row, timed
from shoal.algorithms.graph import Graph, components, from_edges
from shoal.algorithms.scores import accuracy, modularity
from shoal.algorithms.simulation import Model, Simulation
from shoal.algorithms.static import cluster

DEGREE, MIXING = 20, 0.3
# Modularity may fall short of the peer's by this share, and accuracy by this much.
MODULARITY_SLACK, ACCURACY_SLACK = 0.002, 0.002
# Short calls are repeated, about this many edges' worth, and the best time counts.
REPEATED_EDGES, MOST_REPEATS = 1_000_000, 20

Peers = dict[str, Callable[[], Any]]


class Planted(NamedTuple):
    """A connected graph with known communities."""

    graph: Graph
    edges: np.ndarray
    truth: np.ndarray

    def matrix(self) -> csr_matrix:
        indptr, indices, weights = self.graph
        return csr_matrix((weights.astype(np.float64), indices, indptr))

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
    return Planted(graph, pairs[pairs[:, 0] < pairs[:, 1]], truth)


def _ours(case: Planted, method: str, seed: int, k: int | None = None) -> tuple[float, np.ndarray]:
    cluster(planted(0, seed).graph, method, k)  # loads the kernels
    return case.timed(lambda: cluster(case.graph, method, k, seed))


def _louvain_peers(case: Planted) -> Peers:
    from networkit.community import PLM
    from sknetwork.clustering import Louvain

    graph = case.networkit()
    return {
        "NetworKit PLM": lambda: PLM(graph).run().getPartition(),
        "NetworKit PLM, refined": lambda: PLM(graph, refine=True).run().getPartition(),
        "igraph multilevel": case.igraph().community_multilevel,
        "scikit-network Louvain": partial(_bare(Louvain).fit_predict, case.matrix()),
    }


def _leiden_peers(case: Planted) -> Peers:
    from networkit.community import ParallelLeiden
    from sknetwork.clustering import Leiden

    graph = case.networkit()
    return {
        "NetworKit ParallelLeiden": lambda: ParallelLeiden(graph, 1).run().getPartition(),
        "igraph Leiden": partial(case.igraph().community_leiden, "modularity", n_iterations=1),
        "scikit-network Leiden": partial(_bare(Leiden).fit_predict, case.matrix()),
    }


def _greedy_peers(case: Planted) -> Peers:
    graph = case.igraph()
    return {"igraph fastgreedy": lambda: graph.community_fastgreedy().as_clustering()}


def _bare(estimator: Any) -> Any:
    """A scikit-network estimator that computes the labels alone."""
    return estimator(sort_clusters=False, return_probs=False, return_aggregate=False)


def _labels(result: Any) -> np.ndarray:
    if hasattr(result, "getVector"):
        return np.array(result.getVector())
    return np.array(getattr(result, "membership", result))


def _modularity_rows(
    method: str, peers: Callable[[Planted], Peers], sizes: list[float], scale: float, seed: int
) -> Iterator[Row]:
    """A row per size against the fastest peer. Past a million edges, only the last two fastest."""
    ranking: list[str] = []
    for size in sizes:
        case = planted(size * scale, seed)
        seconds, labels = _ours(case, method, seed)
        runs = peers(case)
        names = ranking[:2] if len(case.edges) > 2e6 and ranking else runs
        results = {name: case.timed(runs[name]) for name in names}
        ranking = sorted(results, key=lambda name: results[name][0])
        peer_seconds, result = results[ranking[0]]
        own, other = (modularity(case.graph, found) for found in (labels, _labels(result)))
        yield Row(
            f"{method}, {len(case.edges):,} edges",
            seconds,
            ranking[0],
            peer_seconds,
            peer_seconds / seconds,
            2,
            quality=f"modularity {own:.4f}, peer {other:.4f}",
            # Greedy's result turns on how its many ties are broken, so it is shown, not judged.
            quality_holds=method == "greedy" or own >= (1 - MODULARITY_SLACK) * other,
        )


def _accuracy_row(
    name: str, case: Planted, ours: tuple[float, Any], peer: str, theirs: tuple[float, Any]
) -> Row:
    own, other = (accuracy(labels, case.truth) for _, labels in (ours, theirs))
    return Row(
        f"{name}, {len(case.edges):,} edges",
        ours[0],
        peer,
        theirs[0],
        theirs[0] / ours[0],
        2,
        quality=f"accuracy {own:.4f}, peer {other:.4f}",
        quality_holds=own >= other - ACCURACY_SLACK,
    )


def spectral_rows(scale: float, seed: int) -> Iterator[Row]:
    """Against scikit-learn with lobpcg, and its quickest way from vectors to labels."""
    from sklearn.cluster import spectral_clustering

    for size, k in ((1e5, 2), (1e5, 10), (1e6, 20)):
        case = planted(size * scale, seed, k)
        ours = _ours(case, "spectral", seed, k)
        options = {"eigen_solver": "lobpcg", "assign_labels": "cluster_qr", "random_state": seed}
        with warnings.catch_warnings(action="ignore"):
            peer = case.timed(partial(spectral_clustering, case.matrix(), n_clusters=k, **options))
        yield _accuracy_row(f"spectral, k = {k}", case, ours, "scikit-learn lobpcg", peer)


def bayesian_rows(scale: float, seed: int) -> Iterator[Row]:
    """Search and sampling, against graph-tool's search alone."""
    interpreter = os.environ.get("GRAPH_TOOL_PYTHON")
    if not interpreter:
        print("bayesian: skipped, since GRAPH_TOOL_PYTHON is not set", file=sys.stderr)
        return
    for size in (1e4, 1e5):
        case = planted(size * scale, seed)
        ours = _ours(case, "bayesian", seed)
        with tempfile.TemporaryDirectory() as folder:
            edges, result = Path(folder, "edges.npy"), Path(folder, "result.npz")
            np.save(edges, case.edges)
            script = Path(__file__).with_name("graph_tool_peer.py")
            command = [interpreter, "-W", "ignore", script, edges, result, str(seed)]
            subprocess.run(command, check=True)
            with np.load(result) as saved:
                peer = float(saved["seconds"]), saved["labels"]
        yield _accuracy_row("bayesian", case, ours, "graph-tool", peer)


def sdp_rows(scale: float, seed: int) -> Iterator[Row]:
    """Ten times the edges, up to 100,000 nodes."""
    k = 4
    small, large = (planted(size * scale, seed, k) for size in (1e5, 1e6))
    (before, _), (seconds, labels) = (_ours(case, "sdp", seed, k) for case in (small, large))
    right = accuracy(labels, large.truth)
    yield Row(
        f"sdp, {len(large.edges):,} edges",
        seconds,
        f"itself at {len(small.edges):,}",
        before,
        seconds / before,
        13,
        at_most=True,
        quality=f"accuracy {right:.4f}",
        quality_holds=right >= 0.95,
    )


SIZES = [1e4, 1e5, 1e6, 1e7]
ROWS: dict[str, Callable[[float, int], Iterator[Row]]] = {
    "louvain": partial(_modularity_rows, "louvain", _louvain_peers, SIZES),
    "leiden": partial(_modularity_rows, "leiden", _leiden_peers, SIZES),
    "greedy": partial(_modularity_rows, "greedy", _greedy_peers, SIZES[:2]),
    "spectral": spectral_rows,
    "bayesian": bayesian_rows,
    "sdp": sdp_rows,
}
