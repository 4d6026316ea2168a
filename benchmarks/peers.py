"""Today's practice, reclustering a decayed sum; and the limit, a filter that is told the truth."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence

import igraph
import numpy as np
from scipy import sparse

from shoal.algorithms.simulation import Model
from shoal.state.edges import Edges, as_edges

# A decayed sum drops its entries below this, and the snapshots that count for under a tenth of it.
FAINTEST = 0.1


def adjacency(edges: np.ndarray, n: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(edges)), np.sort(edges, axis=1).T), (n, n))


def triangle(
    source: np.ndarray, target: np.ndarray, weight: np.ndarray, n: int
) -> sparse.coo_array:
    """The upper triangle of the undirected graph on nodes 0 to n - 1. Repeats add up."""
    ends = np.minimum(source, target), np.maximum(source, target)
    return sparse.csr_array((weight, ends), (n, n)).tocoo()


def decayed(snapshots: Sequence[Edges | np.ndarray], n: int, decay: float) -> sparse.coo_array:
    """The decayed sum after the last snapshot, without its faint entries. A removal counts -1."""
    parts = []
    for age, edges in enumerate(map(as_edges, reversed(snapshots))):
        if decay**age < FAINTEST / 10:
            break
        weight = np.ones(len(edges.source)) if edges.weight is None else edges.weight
        if edges.removed is not None:
            weight = np.where(edges.removed, -1.0, 1.0)
        parts.append((edges.source, edges.target, decay**age * weight))
    total = triangle(*map(np.concatenate, zip(*parts, strict=True)), n)
    total.data[total.data < FAINTEST] = 0
    total.eliminate_zeros()
    return total


def leiden(
    graph: sparse.coo_array, resolution: float = 1.0, iterations: int = 2
) -> Callable[..., np.ndarray]:
    """A function that runs igraph's Leiden, from any labels given, on a graph built beforehand."""
    network = igraph.Graph(graph.shape[0], np.column_stack(graph.coords))
    weights = graph.data.tolist()

    def run(start: list[int] | None = None) -> np.ndarray:
        random.seed(0)
        found = network.community_leiden(
            "modularity", weights, resolution, initial_membership=start, n_iterations=iterations
        )
        return np.array(found.membership)

    return run


def plm(graph: sparse.coo_array, resolution: float = 1.0) -> Callable[[], np.ndarray]:
    """A function that runs NetworKit's PLM with refinement, on a graph that is built beforehand."""
    import networkit  # Only the timings need it.

    ends = tuple(end.astype(np.uint64) for end in graph.coords)
    network = networkit.GraphFromCoo((graph.data, ends), n=graph.shape[0], weighted=True)
    method = networkit.community.PLM
    return lambda: np.array(method(network, True, resolution).run().getPartition().getVector())


def oracle(
    model: Model, factors: np.ndarray, stream: Iterable[tuple[np.ndarray, np.ndarray]]
) -> Iterator[np.ndarray]:
    """Each node's Bayes-optimal label, given the parameters and all other nodes' true labels."""
    n, chains = model.nodes, model.chains
    beliefs, last = np.full((n, model.k), 1 / model.k), None
    for edges, truth in stream:
        now = adjacency(edges, n)
        now = now + now.T
        inside, between = chains[:2] if last is None else chains[2:4]
        last = now * 0 if last is None else last
        stayed = now * last
        events = np.log(inside / between) * (now - stayed)
        events += np.log(chains.p11 / chains.q11) * stayed
        events += np.log((1 - chains.p11) / (1 - chains.q11)) * (last - stayed)
        members = np.equal.outer(truth, np.arange(model.k)) * 1.0
        peers = factors @ members - members * factors[:, None]
        logs = events @ members - (inside - between) * factors[:, None] * peers
        logs += np.log((1 - model.drift) * beliefs + model.drift / model.k + 1e-300)
        beliefs = np.exp(logs - logs.max(axis=1, keepdims=True))
        beliefs /= beliefs.sum(axis=1, keepdims=True)
        last = now
        yield beliefs.argmax(axis=1)
