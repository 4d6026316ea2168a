"""The one eigensolver: Chebyshev-filtered subspace iteration on a sparse symmetric matrix.

A block method finds repeated eigenvalues (several components), starts warm from old vectors, and
reads the matrix once for a whole block. Vectors are float32; the small dense problems are float64.
"""

import math
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, uint32, uint64
from threadpoolctl import ThreadpoolController

from shoal.algorithms.graph import Graph
from shoal.algorithms.jit import kernel, prefetch
from shoal.algorithms.threads import spread

# The product handles this many columns at a time, in registers.
LANES = 8
# Columns beyond those wanted: they keep the filter's edge away from the last wanted eigenvalue.
GUARD_COLUMNS = 3
# One filter may favour a direction by this much before float32 loses the others.
MOST_GROWTH = 1e4
# Filters begin short, while the estimate of their edge is poor, and double up to the longest.
FIRST_DEGREE, LAST_DEGREE = 6, 96
# Residuals below this share of the spectrum's width are rounding noise.
PRECISION = 1e-6
# How many entries ahead the product asks for a neighbour's row.
ENTRIES_AHEAD = 24


class Spectrum(NamedTuple):
    """Eigenvalues, largest first, and their unit eigenvectors as the columns of an n × k array."""

    values: np.ndarray
    vectors: np.ndarray


def leading(
    matrix: Graph,
    count: int,
    diagonal: np.ndarray | None = None,
    seed: int = 0,
    tolerance: float = 0.01,
    products: int = 2000,
    start: np.ndarray | None = None,
    floor: float = -math.inf,
) -> Spectrum:
    """The `count` largest eigenpairs of `matrix` + diag(`diagonal`). Entries may be negative.

    Stops when residuals are within `tolerance` of the spread of the leading eigenvalues, or after
    about `products` passes over the matrix. `start` holds guesses as columns. Eigenpairs that are
    clearly below `floor` are left rough.
    """
    n, count = matrix.n, min(count, matrix.n)
    diagonal = np.zeros(n, float32) if diagonal is None else diagonal.astype(float32)
    width = min(n, _whole_lanes(count + max(GUARD_COLUMNS, count // 8)))
    block = np.zeros((n, _whole_lanes(width)), float32)
    block[:, :width] = np.random.default_rng(seed).random((n, width), float32) - 0.5
    if start is not None:
        guesses = start[:, :width]
        block[:, : guesses.shape[1]] *= 1e-3 / math.sqrt(n)  # keeps the columns independent
        block[:, : guesses.shape[1]] += guesses
    lowest, highest = _bounds(matrix, diagonal)
    if n == 0 or highest == lowest:
        return Spectrum(np.full(count, highest), np.eye(n, count, dtype=float32))
    with one_blas_thread():
        degree, span = FIRST_DEGREE, highest - lowest
        edge, top = lowest + 0.6 * span, highest
        if width < n and (start is None or start.shape[1] < count):
            block = _filter(matrix, diagonal, block, lowest, edge, top, degree)
        while True:
            values, block, residuals = _rayleigh_ritz(matrix, diagonal, block, width)
            allowed = tolerance * (values[0] - values[-1]) + PRECISION * span
            settled = (residuals <= allowed) | (values + 3 * residuals < floor)
            if width == n or products <= 0 or settled[:count].all():
                return Spectrum(values[:count], np.ascontiguousarray(block[:, :count]))
            edge = min(values[-1], values[count - 1] - span / LAST_DEGREE**2)
            edge = max(edge, lowest + 0.01 * span)
            top = highest if residuals[0] > 0.05 * span else values[0] + residuals[0]
            degree = min(2 * degree, LAST_DEGREE, max(products, 2))
            block = _filter(matrix, diagonal, block, lowest, edge, top, degree)
            products -= _safe_degree(lowest, edge, top, degree) + 1


def scaled(graph: Graph, masses: np.ndarray) -> Graph:
    """Divide each weight by the square roots of its two ends' masses."""
    scale = (1 / np.sqrt(np.where(masses > 0, masses, 1))).astype(float32)
    weights = np.repeat(scale, np.diff(graph.indptr))
    weights *= graph.weights
    weights *= scale[graph.indices]
    return graph.reweighted(weights)


def one_blas_thread() -> Any:
    """A context in which dense algebra rounds the same way whatever the number of cores."""
    return _thread_pools().limit(limits=1)


@cache
def _thread_pools() -> Any:
    return ThreadpoolController().select(user_api="blas")


def _whole_lanes(columns: int) -> int:
    return -(-columns // LANES) * LANES


def _bounds(matrix: Graph, diagonal: np.ndarray) -> tuple[float, float]:
    """Gershgorin's interval, after a rescaling that stops hubs from widening it."""
    if matrix.n == 0:
        return 0.0, 0.0
    sizes = matrix.reweighted(np.abs(matrix.weights))
    scale = np.sqrt(sizes.degrees()).astype(float32)
    sizes.weights[:] *= scale[matrix.indices]
    radii = sizes.degrees() / np.where(scale > 0, scale, 1)
    return float((diagonal - radii).min()), float((diagonal + radii).max())


def _rayleigh_ritz(
    matrix: Graph, diagonal: np.ndarray, block: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best eigenvalues and vectors within the block's span, and their residuals."""
    wide = block[:, :width].astype(np.float64)
    gram = wide.T @ wide
    scale = 1 / np.sqrt(gram.diagonal() + 1e-300)
    lengths, axes = np.linalg.eigh(gram * scale * scale[:, None])
    block[:, :width] = wide @ (scale[:, None] * axes / np.sqrt(np.maximum(lengths, 1e-15)))
    image = np.zeros_like(block)
    _step(matrix, diagonal, block, image, 1.0, 0.0, 0.0)
    values, rotation = np.linalg.eigh((block.T @ image)[:width, :width].astype(np.float64))
    values, turn = values[::-1], np.zeros((block.shape[1],) * 2, float32)
    turn[:width, :width] = rotation[:, ::-1]
    block, errors = block @ turn, (image @ turn)[:, :width]
    errors -= block[:, :width] * values.astype(float32)
    return values, block, np.sqrt(np.einsum("ij,ij->j", errors, errors))


def _safe_degree(lowest: float, edge: float, top: float, degree: int) -> int:
    """Shorten a filter that would grow by more than MOST_GROWTH at `top`."""
    rate = math.acosh(1 + 2 * max(top - edge, 0) / (edge - lowest))
    return max(1, min(degree, int(math.acosh(MOST_GROWTH) / max(rate, 1e-9))))


def _filter(
    matrix: Graph,
    diagonal: np.ndarray,
    block: np.ndarray,
    lowest: float,
    edge: float,
    top: float,
    degree: int,
) -> np.ndarray:
    """Apply the Chebyshev polynomial that stays small from `lowest` to `edge` and grows above."""
    centre, radius = (edge + lowest) / 2, (edge - lowest) / 2
    before = np.zeros_like(block)
    for step in range(_safe_degree(lowest, edge, top, degree)):
        _step(matrix, diagonal, block, before, (2 if step else 1) / radius, centre, -1.0)
        block, before = before, block
    return block


def _step(
    matrix: Graph,
    diagonal: np.ndarray,
    block: np.ndarray,
    out: np.ndarray,
    scale: float,
    shift: float,
    keep: float,
) -> None:
    """Set `out` to scale · (matrix + diagonal - shift) · block + keep · out."""
    work = partial(_multiply, *matrix, diagonal, block.ravel(), out, scale, shift, keep)
    spread(work, matrix.n, len(matrix.indices) * block.shape[1] // (8 * LANES))


@kernel
def _multiply(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    diagonal: np.ndarray,
    flat: np.ndarray,
    out: np.ndarray,
    scale: float,
    shift: float,
    keep: float,
    start: int,
    stop: int,
) -> None:
    """Rows start to stop of `_step`. Eight named sums stay in registers; an array would not."""
    width = uint64(out.shape[1])
    last = uint64(max(len(indices) - 1, 0))
    for node in range(start, stop):
        own = diagonal[node] - float32(shift)
        for lane in range(uint64(0), width, uint64(LANES)):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = float32(0)
            for entry in range(uint64(indptr[node]), uint64(indptr[node + 1])):
                soon = uint32(indices[min(entry + uint64(ENTRIES_AHEAD), last)])
                prefetch(flat, soon * width + uint64(lane))
                at, weight = uint32(indices[entry]) * width + uint64(lane), weights[entry]
                s0 += weight * flat[at]
                s1 += weight * flat[at + uint64(1)]
                s2 += weight * flat[at + uint64(2)]
                s3 += weight * flat[at + uint64(3)]
                s4 += weight * flat[at + uint64(4)]
                s5 += weight * flat[at + uint64(5)]
                s6 += weight * flat[at + uint64(6)]
                s7 += weight * flat[at + uint64(7)]
            sums = (s0, s1, s2, s3, s4, s5, s6, s7)
            for offset in range(LANES):
                column = uint64(lane) + uint64(offset)
                product = sums[offset] + own * flat[uint64(node) * width + column]
                out[node, column] = float32(scale) * product + float32(keep) * out[node, column]
