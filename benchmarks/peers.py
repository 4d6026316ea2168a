"""Today's practice, reclustering a decayed sum; and the limit, a filter that is told the truth."""

import random
from collections.abc import Iterable, Iterator

import numpy as np
from scipy import sparse

from shoal.algorithms.simulation import Model

FAINTEST = 0.1


def adjacency(edges: np.ndarray, n: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(edges)), np.sort(edges, axis=1).T), (n, n))


def decayed(snapshots: Iterable[np.ndarray], n: int, decay: float) -> Iterator[sparse.coo_array]:
    """After each snapshot, the upper triangle of the decayed sum, without its faint entries."""
    total = sparse.csr_array((n, n))
    for edges in snapshots:
        total = decay * total + adjacency(edges, n)
        total = total.multiply(total >= FAINTEST)
        yield total.tocoo()


def leiden(graph: sparse.coo_array, resolution: float = 1.0):
    """A function that runs igraph's Leiden, on a graph that is built beforehand."""
    import igraph

    network = igraph.Graph(graph.shape[0], np.column_stack(graph.coords))

    def run() -> np.ndarray:
        random.seed(0)
        return np.array(network.community_leiden("modularity", graph.data, resolution).membership)

    return run


def plm(graph: sparse.coo_array):
    """A function that runs NetworKit's PLM with refinement, on a graph that is built beforehand."""
    import networkit

    ends = tuple(end.astype(np.uint64) for end in graph.coords)
    network = networkit.GraphFromCoo((graph.data, ends), n=graph.shape[0], weighted=True)
    method = networkit.community.PLM
    return lambda: np.array(method(network, refine=True).run().getPartition().getVector())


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
