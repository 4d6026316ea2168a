"""Spectral clustering: k-means on the leading eigenvectors of a matrix made from the graph."""

from typing import Any

import numpy as np

from shoal.algorithms.graph import Graph
from shoal.algorithms.static.bethe import check_count, with_estimated_count
from shoal.algorithms.static.eigen import Spectrum, leading, scaled
from shoal.algorithms.static.kmeans import kmeans
from shoal.errors import ShoalError

__all__ = ["MATRICES", "embed", "scaled", "spectral", "unit_rows"]

MATRICES = ("regularised", "normalised", "combinatorial", "adjacency")
# The default τ, as a share of the mean degree: enough to mute dangling trees, while more lets the
# hubs take over the eigenvectors.
TAU_SHARE = 0.25
# Only regularisation keeps useful eigenvalues well apart; the other matrices are solved closely,
# as is a single eigenvector, which must be told from its neighbours.
CLOSE = {"tolerance": 1e-3, "products": 10_000}


def spectral(
    graph: Graph,
    k: int | None = None,
    seed: int = 0,
    matrix: str = "regularised",
    tau: float | None = None,
    eigenvector: int | None = None,
) -> np.ndarray:
    """Cluster the leading k eigenvectors' rows, or split in two by one `eigenvector`'s signs.

    Eigenvectors count from 1, so 2 with the combinatorial Laplacian is Fiedler's bisection.
    """
    if tau is not None and matrix != "regularised":
        raise ShoalError(f"tau applies to the regularised matrix, not the {matrix} one")
    solver = {} if matrix == "regularised" and eigenvector is None else CLOSE

    def vectors(part: Graph, count: int) -> np.ndarray:
        return embed(part, count, tau, matrix, seed=seed, **solver).vectors

    if eigenvector is None:
        return with_estimated_count(
            graph, k, seed, lambda part, count: kmeans(unit_rows(vectors(part, count)), count, seed)
        )
    if k not in (None, 2):
        raise ShoalError(f"one eigenvector splits a graph in two, so k cannot be {k}")
    if eigenvector > graph.n:
        raise ShoalError(f"there is no eigenvector {eigenvector}: {graph.n} nodes have edges")
    check_count(eigenvector, graph.n)
    chosen = vectors(graph, eigenvector)[:, -1]
    # On several components an eigenvector may keep one sign, and differ only in its levels.
    sides = chosen > (0 if chosen.min() < -1e-3 * chosen.max() < 0 else chosen.mean())
    return (sides != sides[0]).astype(np.int32)


def embed(
    graph: Graph, count: int, tau: float | None = None, matrix: str = "regularised", **solver: Any
) -> Spectrum:
    """The leading eigenpairs of (D + τ)^-½ A (D + τ)^-½, of the same with τ = 0, of A - D, or of A.

    `solver` goes to `eigen.leading`: seed, tolerance, products, start, floor.
    """
    if matrix == "adjacency":
        return leading(graph, count, **solver)
    degrees = graph.degrees()
    if matrix == "combinatorial":
        return leading(graph, count, -degrees, **solver)
    if matrix == "normalised":
        tau = 0.0
    elif tau is None:
        tau = TAU_SHARE * degrees.sum() / max(np.count_nonzero(degrees), 1)
    return leading(scaled(graph, degrees + tau), count, **solver)


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to length 1, which takes a node's degree out of its position."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return vectors / np.where(lengths > 0, lengths, 1)[:, None]
