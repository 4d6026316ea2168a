"""Cutting every community in two at once, to see whether it should be."""

import math

import numpy as np
from numpy import uint32, uint64

from shoal.algorithms.auto.blocks import Blocks
from shoal.algorithms.jit import kernel

# Power iterations, then sweeps of moves. A split worth its description shows within these.
ITERATIONS, SWEEPS = 16, 3


def split(blocks: Blocks, tried: np.ndarray, margin: float, seed: int) -> np.ndarray | None:
    """Labels with a new number for half of each community (of the mask `tried`) whose best
    bisection saves more than `margin` nats; None if there is none."""
    evidence, count = blocks.evidence, len(blocks.parts.sizes)
    inner = evidence.within(blocks.labels, tried)
    if not inner.n:
        return None
    homes = blocks.labels[inner.slots]
    values = np.random.default_rng(seed).random(inner.n) - 0.5
    sides = np.zeros(evidence.n, np.int32)
    lasting = blocks.span_support[inner.spans]
    # Brief edges are likelier to be cut.
    graph = inner.graph(inner.weights / (1 + np.exp(-lasting)))
    _bisect(*graph, graph.degrees(), homes, values, *np.zeros((3, count)))
    sides[inner.slots] = own = values > 0
    low, high = inner.keys >> 32, inner.keys.astype(np.int32)
    lost = np.bincount(homes[low], lasting * inner.weights * (own[low] != own[high]), count)
    halves = Blocks(evidence, blocks.labels + np.int32(count) * sides, 2 * count)
    a, b = np.arange(2 * count, dtype=np.int32).reshape(2, count)
    sizes, kept = halves.parts.sizes, halves.parts.inside
    cut = np.maximum(blocks.parts.inside - kept[a] - kept[b], 0)
    saved = blocks.saved_apart(a, b, cut, halves) - lost / blocks.typical
    chosen = (saved > margin) & (np.minimum(sizes[a], sizes[b]) > 1)
    if not chosen.any():
        return None
    numbers = (count - 1 + np.cumsum(chosen)).astype(np.int32)
    return np.where(chosen[blocks.labels] & (sides == 1), numbers[blocks.labels], blocks.labels)


@kernel
def _bisect(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    degrees: np.ndarray,
    homes: np.ndarray,
    values: np.ndarray,
    volumes: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Turn `values` into the signs of each community's leading modularity eigenvector, regularised
    by half the mean degree, then improve them by moves. Updates are in place."""
    slack = 0.0
    for node in range(len(homes)):
        volumes[homes[node]] += degrees[node]
        slack += degrees[node] / len(homes) / 2
    for iteration in range(ITERATIONS + SWEEPS):
        for home in range(len(sums)):
            squares[home] = sums[home] = 0
        for node in range(len(homes)):
            squares[homes[node]] += values[node] ** 2
        for node in range(len(homes)):
            values[node] /= math.sqrt(squares[homes[node]]) + 1e-300
            if iteration >= ITERATIONS:
                values[node] = 1 if values[node] > 0 else -1
            sums[homes[node]] += degrees[node] * values[node]
        for node in range(len(homes)):
            home, pull = homes[node], 0.0
            for entry in range(uint64(indptr[node]), uint64(indptr[node + 1])):
                pull += weights[entry] * values[uint32(indices[entry])]
            others = sums[home] - degrees[node] * values[node]
            pull -= (
                degrees[node] * (sums[home] if iteration < ITERATIONS else others) / volumes[home]
            )
            if iteration < ITERATIONS:
                values[node] = pull / (degrees[node] + slack)
            elif pull:
                values[node] = 1 if pull > 0 else -1
            sums[home] = others + degrees[node] * values[node]
