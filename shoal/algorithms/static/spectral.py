"""Spectral clustering: k-means on the leading eigenvectors of a matrix made from the graph."""

from typing import Any

import numpy as np

from shoal.algorithms.graph import Graph
from shoal.algorithms.static.eigen import Spectrum, leading
from shoal.algorithms.static.kmeans import kmeans


def spectral(
    graph: Graph, k: int | None = None, seed: int = 0, tau: float | None = None
) -> np.ndarray:
    """Cluster the rows of the embedding, scaled to unit length."""
    k = k or 2
    return kmeans(unit_rows(embed(graph, k, tau=tau, seed=seed).vectors), k, seed)


def embed(graph: Graph, count: int, tau: float | None = None, **solver: Any) -> Spectrum:
    """The leading eigenpairs of (D + τ)^-½ A (D + τ)^-½. τ defaults to the mean degree.

    `solver` goes to `eigen.leading`: seed, tolerance, products, start, floor.
    """
    degrees = graph.degrees()
    if tau is None:
        tau = degrees.sum() / max(np.count_nonzero(degrees), 1)
    return leading(scaled(graph, degrees + tau), count, **solver)


def scaled(graph: Graph, masses: np.ndarray) -> Graph:
    """Divide each weight by the square roots of its two ends' masses."""
    scale = (1 / np.sqrt(np.where(masses > 0, masses, 1))).astype(np.float32)
    weights = np.repeat(scale, np.diff(graph.indptr))
    weights *= scale[graph.indices]
    weights *= graph.weights
    return graph.reweighted(weights)


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to length 1, which takes a node's degree out of its position."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return vectors / np.where(lengths > 0, lengths, 1)[:, None]
