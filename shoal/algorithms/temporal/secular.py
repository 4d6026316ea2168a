"""The relaxed step of algorithm 19: labels that fit this snapshot and stay near the last ones."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import scipy
from scipy.linalg import eigh_tridiagonal
from scipy.sparse import csr_array

# The Krylov space grows in blocks of this size, up to the limit, until the residual is small.
_BLOCK, _MOST_VECTORS, _RESIDUAL = 8, 96, 1e-3


def relax(weights: csr_array, oracle: np.ndarray, trust: float) -> np.ndarray:
    """Solve (6.22), (lambda I - M - gamma D) X = lambda S, at the least root gamma of (6.23).

    `weights` is W, symmetric, with no empty row and perhaps negative entries; D sums their sizes.
    M is W less its null model, so that its entries sum to 0. `oracle` is S, a column per community
    and not all 0, and `trust` is lambda. X has the size of S with every label known: for two
    communities its columns are x / 2 and -x / 2, where x D x = 2m.
    """
    degrees = abs(weights).sum(axis=1)
    volume, root = degrees.sum(), np.sqrt(degrees)[:, None]
    null = weights.sum() / volume**2

    def apply(y: np.ndarray) -> np.ndarray:
        x = y / root
        return (trust * x - weights @ x) / root + null * root * (root * y).sum(axis=0)

    size = np.sqrt(volume * (1 - 1 / oracle.shape[1]))
    return _on_sphere(apply, trust * oracle / root, size) / root


def _on_sphere(
    apply: Callable[[np.ndarray], np.ndarray], pull: np.ndarray, radius: float
) -> np.ndarray:
    """The y of norm `radius` that minimises y B y - 2 pull y, where `apply` multiplies by B.

    Every shift gamma shares one Krylov space, so the secular equation is solved on its small
    tridiagonal matrix (Gould et al. 1999). A second pass sums the basis, which is never stored.
    """
    strength = _norm(pull)
    diagonal, beside = [], []
    steps = _lanczos(apply, pull / strength)
    while True:
        for _, alpha, beta in islice(steps, _BLOCK):
            diagonal.append(alpha)
            beside.append(beta)
        values, vectors = eigh_tridiagonal(diagonal, beside[:-1])
        mix = vectors @ _secular(values - values[0], strength * vectors[0], radius)
        if beside[-1] * abs(mix[-1]) <= _RESIDUAL * strength or len(mix) >= _MOST_VECTORS:
            break
    solution = np.zeros_like(pull)
    for share, (vector, _, _) in zip(mix, _lanczos(apply, pull / strength), strict=False):
        solution += share * vector
    return solution


def _secular(gaps: np.ndarray, pull: np.ndarray, radius: float) -> np.ndarray:
    """pull / (gaps + shift), at the positive shift that gives it the norm `radius`."""

    def excess(log_shift: float) -> float:
        return _norm(pull / (gaps + np.exp(log_shift))) - radius

    # The norm is at most |pull| / shift. Thirty orders of e lower, the shift is lost in rounding.
    most = np.log(2 * _norm(pull) / radius)
    least = most - 30
    return pull / (
        gaps + np.exp(scipy.optimize.brentq(excess, least, most) if excess(least) > 0 else least)
    )


def _lanczos(
    apply: Callable[[np.ndarray], np.ndarray], vector: np.ndarray
) -> Iterator[tuple[np.ndarray, float, float]]:
    """Each basis vector, with its diagonal entry and the one beside it (0 for the last)."""
    last, beta = vector, 0.0
    while True:
        following = apply(vector) - beta * last
        alpha = float(np.einsum("ij,ij", following, vector))
        following -= alpha * vector
        beta = _norm(following)
        if beta < 1e-10:
            yield vector, alpha, 0.0
            return
        yield vector, alpha, beta
        last, vector = vector, following / beta


def _norm(array: np.ndarray) -> float:
    """Not by BLAS, whose sums depend on the thread count."""
    return float(np.sqrt(np.einsum("i,i", array.ravel(), array.ravel())))
