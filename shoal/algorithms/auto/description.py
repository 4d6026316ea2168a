"""The terms of the description length, under a degree-corrected planted partition.

Pairs in community k have rate ω_k d_i d_j and all others ω_0 d_i d_j; durations have one
distribution inside and one between. Real counts are more dispersed than Poisson's and dense binary
graphs less, so log-likelihoods are divided by the measured dispersion.
"""

import math

import numpy as np
from numpy import uint32

from shoal.algorithms.auto.evidence import SPANS, fetch_end
from shoal.algorithms.jit import inline, kernel

SIZE, VOLUME, SQUARES, INSIDE, EXPOSURE = range(5)
"""The rows of `sums`, with a column for each community: its nodes, their Σ d and Σ d², and the
weight and the exposure of the pairs within."""

Part = tuple[float, float, float, float]


@inline
def _part(sums: np.ndarray, label: int) -> Part:
    return sums[SIZE, label], sums[VOLUME, label], sums[SQUARES, label], sums[INSIDE, label]


@inline
def _exposure(part: Part) -> float:
    """Σ d_i d_j over the pairs within."""
    return max(part[VOLUME] * part[VOLUME] - part[SQUARES], 0) / 2


@inline
def _fit(count: float, exposure: float) -> float:
    """count · log(count / exposure): a Poisson log-likelihood at its best rate."""
    return count * math.log((count + 1e-300) / (exposure + 1e-12))


@inline
def _cost(part: Part, typical: float) -> float:
    """A community's share of the cost: its density, less the orderings of its members."""
    return math.log1p(part[INSIDE] / typical) / 2 - math.lgamma(part[SIZE] + 1)


@kernel
def describe(
    keys: np.ndarray,
    weights: np.ndarray,
    spans: np.ndarray,
    degrees: np.ndarray,
    labels: np.ndarray,
    typical: float,
    dispersion: float,
    sums: np.ndarray,
    classes: np.ndarray,
) -> tuple[int, float, float, float, float, float]:
    """Fill in `sums`, and `classes`: for each class of duration, its weight between and inside,
    and then its log-likelihood ratio, if durations tell. Costs one pass over the pairs.

    Returns the number of communities; their gain over a single one, and their cost; the weight
    between them; and the exposure of those pairs, and of all.
    """
    for node in range(len(labels)):
        label = uint32(labels[node])
        sums[SIZE, label] += 1
        sums[VOLUME, label] += degrees[node]
        sums[SQUARES, label] += degrees[node] * degrees[node]
    for pair in range(len(keys)):
        fetch_end(labels, keys, pair)
        label = uint32(labels[uint32(keys[pair] >> 32)])
        same = uint32(label == labels[uint32(keys[pair])])
        sums[INSIDE, label] += weights[pair] * same
        classes[same, spans[pair]] += weights[pair]
    k = 0
    fit = cost = volume = within = across = between = inside = 0.0
    for row in range(sums.shape[1]):
        part = _part(sums, row)
        sums[EXPOSURE, row] = own = _exposure(part)
        k += part[SIZE] > 0
        fit, cost = fit + _fit(part[INSIDE], own), cost + _cost(part, typical)
        within, across = within + own, across + volume * part[VOLUME]
        volume += part[VOLUME]
    for span in range(SPANS):
        between, inside = between + classes[0, span], inside + classes[1, span]
    exposure = max(within + across, 1e-300)
    across = max(across, 1e-9 * exposure)
    fit += _fit(between, across) - _fit(between + inside, exposure)
    gain = fit / dispersion + _weigh_durations(classes, between, inside, typical)
    return k, gain, cost, between, across, exposure


@inline
def _weigh_durations(classes: np.ndarray, between: float, inside: float, typical: float) -> float:
    """The nats gained, if any, by letting durations differ between and inside."""
    fit, used = 0.0, 0
    for span in range(SPANS):
        share = (classes[0, span] + classes[1, span]) / (between + inside)
        fit += _fit(classes[0, span], between * share) + _fit(classes[1, span], inside * share)
        used += share > 0
    gain = fit / typical - (used - 1) * math.log1p(min(between, inside) / typical) / 2
    if used < 2 or gain <= 0 or min(between, inside) == 0:
        return 0.0
    prior = SPANS / 2 * typical / (between + inside)  # For each class, as a share of its side.
    for span in range(SPANS):
        odds = (classes[1, span] / inside + prior) / (classes[0, span] / between + prior)
        classes[2, span] = math.log(odds)
    return gain


@kernel
def weigh_apart(
    sums: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    cuts: np.ndarray,
    joined: bool,
    between: float,
    between_exposure: float,
    typical: float,
    dispersion: float,
    saved: np.ndarray,
) -> None:
    """Write the nats that each two parts save by being apart, but for the cost of their sizes."""
    for row in range(len(saved)):
        a, b, cut = _part(sums, first[row]), _part(sums, second[row]), cuts[row]
        whole, across = (
            (a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3] + cut),
            a[VOLUME] * b[VOLUME],
        )
        rest = between if joined else max(between - cut, 0)
        exposure = between_exposure if joined else max(between_exposure - across, 0)
        fit = _fit(a[INSIDE], _exposure(a)) + _fit(b[INSIDE], _exposure(b))
        fit += _fit(rest + cut, exposure + across)
        fit -= _fit(whole[INSIDE], _exposure(whole)) + _fit(rest, exposure)
        saved[row] = (
            fit / dispersion - _cost(a, typical) - _cost(b, typical) + _cost(whole, typical)
        )


@kernel
def weigh_alone(
    sums: np.ndarray,
    background: float,
    naming: float,
    typical: float,
    dispersion: float,
    saved: np.ndarray,
) -> None:
    """Write the nats that each community saves over the `background` rate, if it and each of its
    members cost `naming`."""
    for row in range(len(saved)):
        part = _part(sums, row)
        fit = _fit(part[INSIDE], _exposure(part)) - part[INSIDE] * (math.log(background) + 1)
        fit += _exposure(part) * background
        saved[row] = fit / dispersion - (part[SIZE] + 1) * naming - _cost(part, typical)
