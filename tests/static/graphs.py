"""Small graphs, and the dense NumPy truth about them."""

from itertools import combinations

import numpy as np

from shoal.algorithms.graph import from_edges


def clique(nodes):
    return list(combinations(nodes, 2))


def cliques(count, size=8):
    """Cliques on consecutive nodes, each tied to the next by one edge."""
    inside = [edge for c in range(count) for edge in clique(range(c * size, (c + 1) * size))]
    return inside + [(c * size - 1, c * size) for c in range(1, count)]


def planted(n, k, inside, between, seed=0):
    """The edges of a planted partition, and its labels."""
    truth = np.arange(n) % k
    chance = np.where(truth[:, None] == truth, inside, between)
    return np.argwhere(np.triu(np.random.default_rng(seed).random((n, n)) < chance, 1)), truth


def graph_of(edges, weights=None, n=None):
    edges = np.asarray(edges)
    return from_edges(n or int(edges.max()) + 1, edges[:, 0], edges[:, 1], weights)


def random_graph(n, m, seed):
    """Weighted, with whatever repeats, self-loops and isolated nodes chance brings."""
    rng = np.random.default_rng(seed)
    return graph_of(rng.integers(n, size=(m, 2)), rng.random(m) + 0.1, n)


def dense(graph):
    matrix = np.zeros((graph.n, graph.n))
    matrix[graph.rows(), graph.indices] = graph.weights
    return matrix


def same(labels, others):
    """Whether two labellings group the nodes alike."""
    pairs = set(zip(np.asarray(labels).tolist(), np.asarray(others).tolist(), strict=True))
    return len(pairs) == len(set(labels)) == len(set(others))
