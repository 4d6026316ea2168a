"""The one k-means: greedy k-means++ starts compared on a sample, then Lloyd's steps on all."""

import math

import numpy as np
from numpy import float32

from shoal.algorithms.arrays import renumber
from shoal.algorithms.jit import inline, kernel
from shoal.algorithms.static.draws import below, seeded, uniform

# Starts are compared on a sample of this many points per cluster, and no fewer than LEAST_SAMPLE.
SAMPLE_PER_CLUSTER, LEAST_SAMPLE = 100, 4000
# Lloyd's steps end when one lowers the sum of squares by less than this share, or at MOST_STEPS.
LEAST_PROGRESS, MOST_STEPS = 1e-4, 100
# Restarts stop short once points × clusters × coordinates add up to this: with hundreds of
# clusters, starts differ little in cost.
RESTART_WORK = 10**9
# Points are handled in tiles that stay in the fastest cache, a coordinate of all at a time.
TILE = 256


def kmeans(points: np.ndarray, k: int, seed: int = 0, restarts: int = 10) -> np.ndarray:
    """Label the rows of an n × d array with exactly min(k, n) clusters, as int32."""
    n = len(points)
    if k >= n or k == 1:
        return np.minimum(np.arange(n, dtype=np.int32), k - 1)
    size = min(n, max(LEAST_SAMPLE, SAMPLE_PER_CLUSTER * k))
    tiles = sample = _tiled(points)
    if size < n:
        sample = _tiled(points[np.random.default_rng(seed).choice(n, size, replace=False)])
    state, labels = seeded(seed), np.empty(n, np.int32)
    restarts = min(restarts, 1 + RESTART_WORK // (size * k * points.shape[1]))
    starts = np.empty((restarts, k, points.shape[1]), float32)
    costs, tile, gaps = [], np.empty((2, TILE), float32), np.empty((3, size), float32)
    books = *tile, np.zeros(TILE, np.int32), np.zeros(k, np.int32), np.zeros(k * points.shape[1])
    room = *gaps, tile[0], np.empty(points.shape[1], float32)
    for centres in starts:
        _spread_centres(sample, centres, 2 + int(math.log(k)), state, *room)
        costs.append(_lloyd(sample, centres, labels[:size], *books))
    _lloyd(tiles, starts[np.argmin(costs)], labels, *books)
    renumber(labels)
    return labels


def _tiled(points: np.ndarray) -> np.ndarray:
    """Points as [tile, coordinate, place], padded with zeros."""
    padded = np.zeros((-(-len(points) // TILE) * TILE, points.shape[1]), float32)
    padded[: len(points)] = points
    return np.ascontiguousarray(padded.reshape(-1, TILE, points.shape[1]).transpose(0, 2, 1))


@inline
def _measure(tiles: np.ndarray, tile: int, centre: np.ndarray, distances: np.ndarray) -> None:
    """Squared distances from a tile's points to a centre."""
    for place in range(TILE):
        distances[place] = 0
    for axis in range(len(centre)):
        coordinate = centre[axis]
        for place in range(TILE):
            gap = tiles[tile, axis, place] - coordinate
            distances[place] += gap * gap


@kernel
def _spread_centres(
    tiles: np.ndarray,
    centres: np.ndarray,
    trials: int,
    state: np.ndarray,
    nearest: np.ndarray,
    tried: np.ndarray,
    kept: np.ndarray,
    distances: np.ndarray,
    candidate: np.ndarray,
) -> None:
    """Fill `centres`: each is the best of `trials` points drawn by distance from those before."""
    n, cost = len(nearest), math.inf
    for point in range(n):
        nearest[point] = math.inf
    for centre in range(len(centres)):
        least = math.inf
        for _ in range(trials if centre else 1):
            point = below(state, n)
            if centre and cost > 0:
                point, rest = 0, uniform(state) * cost - nearest[0]
                while rest >= 0 and point < n - 1:
                    point += 1
                    rest -= nearest[point]
            for axis in range(len(candidate)):
                candidate[axis] = tiles[point // TILE, axis, point % TILE]
            total = 0.0
            for tile in range(len(tiles)):
                _measure(tiles, tile, candidate, distances)
                for point in range(tile * TILE, min(n, (tile + 1) * TILE)):
                    tried[point] = min(nearest[point], distances[point % TILE])
                    total += tried[point]
            if total < least:
                least, tried, kept = total, kept, tried
                for axis in range(len(candidate)):
                    centres[centre, axis] = candidate[axis]
        cost, nearest, kept = least, kept, nearest


@kernel
def _lloyd(
    tiles: np.ndarray,
    centres: np.ndarray,
    labels: np.ndarray,
    distances: np.ndarray,
    nearest: np.ndarray,
    choice: np.ndarray,
    sizes: np.ndarray,
    sums: np.ndarray,
) -> float:
    """Improve `centres`, fill `labels` with no cluster empty, and return the sum of squares."""
    n, (k, axes) = len(labels), centres.shape
    cost = math.inf
    for _ in range(MOST_STEPS):
        before, cost = cost, 0.0
        for centre in range(k):
            sizes[centre] = 0
        for tile in range(len(tiles)):
            for place in range(TILE):
                nearest[place] = math.inf
            for centre in range(k):
                _measure(tiles, tile, centres[centre], distances)
                for place in range(TILE):
                    choice[place] = centre if distances[place] < nearest[place] else choice[place]
                    nearest[place] = min(nearest[place], distances[place])
            for place in range(min(TILE, n - tile * TILE)):
                centre = labels[tile * TILE + place] = choice[place]
                cost += nearest[place]
                sizes[centre] += 1
                for axis in range(axes):
                    sums[centre * axes + axis] += tiles[tile, axis, place]
        for centre in range(k):
            for axis in range(axes):
                if sizes[centre]:
                    centres[centre, axis] = sums[centre * axes + axis] / sizes[centre]
                sums[centre * axes + axis] = 0
        if cost >= before * (1 - LEAST_PROGRESS):
            break
    point = 0
    for centre in range(k):  # a cluster is empty where points coincide: give it a spare one
        while sizes[centre] == 0:
            if sizes[labels[point]] > 1:
                sizes[labels[point]] -= 1
                labels[point], sizes[centre] = centre, 1
            point += 1
    return cost
