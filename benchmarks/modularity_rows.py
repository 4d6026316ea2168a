"""`louvain`, `leiden` and `greedy` beside NetworKit, igraph and scikit-network."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import shoal
from benchmarks.graphs import Planted, ours, planted
from benchmarks.harness import Row
from shoal.algorithms.scores import modularity

SIZES = [1e4, 1e5, 1e6, 1e7]
# Past this many edges, only the peers that were fastest at the size before are run.
LARGE, FINALISTS = 2e6, 3


class Peer(NamedTuple):
    """How a peer builds its graph from an array of edges, and how it clusters that."""

    name: str
    build: Callable[[Planted], Any]
    run: Callable[[Any], Any]


class Result(NamedTuple):
    seconds: float
    modularity: float
    name: str


def _peers() -> list[Peer]:
    from networkit.community import PLM, ParallelLeiden
    from sknetwork.clustering import Leiden, Louvain

    bare = {"sort_clusters": False, "return_probs": False, "return_aggregate": False}
    networkit, igraph, matrix = Planted.networkit, Planted.igraph, Planted.matrix
    return [
        Peer("NetworKit PLM", networkit, lambda g: PLM(g).run().getPartition()),
        Peer("NetworKit PLM, refined", networkit, lambda g: PLM(g, True).run().getPartition()),
        Peer("NetworKit Leiden", networkit, lambda g: ParallelLeiden(g, 1).run().getPartition()),
        Peer("igraph multilevel", igraph, lambda g: g.community_multilevel()),
        Peer("igraph Leiden", igraph, lambda g: g.community_leiden("modularity", n_iterations=1)),
        Peer("scikit-network Louvain", matrix, Louvain(**bare).fit_predict),
        Peer("scikit-network Leiden", matrix, Leiden(**bare).fit_predict),
    ]


def _result(case: Planted, name: str, seconds: float, found: Any) -> Result:
    if hasattr(found, "getVector"):
        found = found.getVector()
    return Result(
        seconds, modularity(case.graph, np.array(getattr(found, "membership", found))), name
    )


def _row(case: Planted, own: Result, peer: Result) -> Row:
    return Row(
        f"{own.name}, {len(case.edges):,} edges",
        own.seconds,
        peer.name,
        peer.seconds,
        quality=f"modularity {own.modularity:.4f}, peer {peer.modularity:.4f}",
    )


def modularity_rows(scale: float, seed: int) -> Iterator[Row]:
    """Each side from a graph of its own kind, and then from the same array of edges."""
    peers = _peers()
    for size in SIZES:
        case = planted(size * scale, seed)
        peers = peers[:FINALISTS] if len(case.edges) > LARGE else peers
        built = {build: case.timed(partial(build, case)) for build in {p.build for p in peers}}
        ready, whole = {}, []
        for peer in peers:
            building, graph = built[peer.build]
            ready[peer] = result = _result(case, peer.name, *case.timed(partial(peer.run, graph)))
            whole.append(result._replace(seconds=building + result.seconds))
        peers.sort(key=ready.__getitem__)
        for method in ("louvain", "leiden"):
            own = _result(case, method, *ours(case, method, seed))
            yield _row(case, own, ready[peers[0]])
            if method == "leiden" and (alike := [p for p in peers if "Leiden" in p.name]):
                yield _row(case, own, ready[alike[0]])
            shoal.detect(case.edges[:1000] % 100, method)  # loads the kernels
            seconds, found = case.timed(partial(shoal.detect, case.edges, method, seed=seed))
            yield _row(
                case, _result(case, f"{method} from an array", seconds, found.labels), min(whole)
            )


def greedy_rows(scale: float, seed: int) -> Iterator[Row]:
    """The result turns on how the many ties are broken."""
    for size in SIZES[:2]:
        case = planted(size * scale, seed)
        own = _result(case, "greedy", *ours(case, "greedy", seed))
        seconds, found = case.timed(case.igraph().community_fastgreedy)
        yield _row(case, own, _result(case, "igraph fastgreedy", seconds, found.as_clustering()))


ROWS: dict[str, Callable[[float, int], Iterator[Row]]] = {
    "modularity": modularity_rows,
    "greedy": greedy_rows,
}
