"""The block model's parameters, in the form that a node's posterior needs."""

import math
from typing import NamedTuple

import numpy as np

from shoal.algorithms.jit import kernel
from shoal.auto.constants import C

RATES = np.dtype(
    [
        ("prior", "f4"),  # The community's share of the nodes.
        ("ratio", "f4"),  # Its rate of ties inside, over the background.
        ("kin", "f4"),  # The log of the same, for ties to its parent's other communities.
        ("parent", "i4"),
        ("share", "f4"),  # Its share of the ends of ties.
        ("inside", "f4"),  # The share of ties that are inside a community, in its scope.
        ("penalty", "f4", (2,)),  # log Z, for a member's outgoing and incoming ties.
    ]
)
# Sums over a scope, after its ties out and in: the ends of ties inside and between, what activity
# alone would send far, the mean log ratio, and the two terms of the pooled ratio.
INSIDE, BETWEEN, FAR, SUPPORT, POOLED, EXPECTED = range(2, 8)
# Of a community: the chances, out and in, of a tie to itself and to its kin; its ends; those that
# activity alone would send to each; and those that do lead to its kin.
HOME, NEAR, ENDS, WITHIN, AMONG, KIN = 0, 2, 4, 5, 6, 7
# Wrong labels make a community seem at most this many times closer than it is. Beyond that it is
# close indeed: at the pooled rate, a small one would draw in the members of a large one.
MOST_EXCESS = 1.5


class Chain(NamedTuple):
    """How a node's community changes, and when its ties say so."""

    hazard: float
    """Per round. With 0, the dates of ties do not count."""
    inertia: float
    """By how much bursts make evidence look stronger than it is."""
    loyalty: float
    """The odds by which another community must lead for a label to change."""
    shelter: float
    """The nats by which it must lead alone, if the node is likely in both."""
    memory: float
    """The rounds that ties are kept. A label that is older than that is evidence too."""
    breaking: float
    """The nats for a move in each contact on a tie made since, and against it on an older one."""
    ending: float
    keeping: float
    """The log-likelihood ratios, inside over between, of an edge's end and of its going on."""
    standing: float
    """The share of a lasting edge's evidence that is of the present, however old the edge is."""


class Model(NamedTuple):
    rates: np.ndarray
    lifts: np.ndarray
    """For each two classes of marks, their likelihood ratio, inside over between."""
    chain: Chain = Chain(0.0, 1.0, 1.0, np.inf, np.inf, 0.0, 0.0, 0.0, 0.0)
    after: np.ndarray = np.zeros(1, int)
    """For each age bin, that of the next snapshot."""
    trust: np.ndarray = np.ones(1, np.float32)
    """For each age bin, the power to which its likelihood is raised."""


def pull_of(lifts: np.ndarray, support: float) -> np.ndarray:
    """For each two classes, a tie's weight in a proposal: its nats, as far as they are for.
    `support` is what a tie says without its marks."""
    nats = np.log(lifts) + min(support, 1)
    return np.maximum(nats, nats.max() / 50) if nats.max() > 0.5 else np.ones_like(nats)


def rates_of(
    sizes: np.ndarray,
    volumes: np.ndarray,
    inside: np.ndarray,
    scopes: np.ndarray,
    least: float,
    parents: np.ndarray | None = None,
    kin: np.ndarray | None = None,
) -> np.ndarray:
    """The rates of communities that compete within their scopes.

    Args:
        volumes: The ties that leave and reach each community; half each, if undirected.
        inside: The share of its ties' ends that lead inside it.
        least: The lowest ratio allowed.
        kin: The share that leads to the other communities of its parent.
    """
    count, rates = len(sizes), np.zeros(len(sizes), RATES)
    if parents is None or kin is None:
        parents, kin = np.arange(count), np.zeros(count)
    columns = [np.ascontiguousarray(each, float) for each in (sizes, volumes, inside, kin)]
    room = np.zeros((scopes.max() + 1, 8)), np.zeros((count, 2)), np.empty((count, 8))
    _fit(*columns, scopes, parents, float(least), *room, rates)
    return rates


@kernel(brief=True)
def _fit(
    sizes: np.ndarray,
    volumes: np.ndarray,
    inside: np.ndarray,
    kin: np.ndarray,
    scopes: np.ndarray,
    parents: np.ndarray,
    least: float,
    totals: np.ndarray,
    families: np.ndarray,
    room: np.ndarray,
    rates: np.ndarray,
) -> None:
    """Each pass needs some of the last one's `totals` for each scope."""
    for k, scope in enumerate(scopes):
        for way in range(2):
            totals[scope, way] += volumes[k, way] + 1e-3
            families[parents[k], way] += volumes[k, way] + 1e-3
    for k, scope in enumerate(scopes):
        total, own, ends, far = totals[scope], room[k], volumes[k, 0] + volumes[k, 1] + 2e-3, 0.0
        own[ENDS], own[WITHIN], own[AMONG] = ends, 0, 0
        for way in range(2):  # The chance that a tie leads to each set of nodes by activity alone.
            volume, share = volumes[k, way] + 1e-3, (volumes[k, 1 - way] + 1e-3) / total[1 - way]
            own[HOME + way] = share * (1 - 1 / max(sizes[k], 2))
            own[NEAR + way] = max(families[parents[k], 1 - way] / total[1 - way] - share, 0)
            own[WITHIN] += volume * own[HOME + way]
            own[AMONG] += volume * own[NEAR + way]
            far += volume * (1 - share - own[NEAR + way])
        own[KIN] = ends * min(kin[k], 1 - inside[k]) * (own[AMONG] > 1e-9)
        total[INSIDE] += ends * inside[k]
        total[BETWEEN] += ends * (1 - inside[k]) - own[KIN]
        total[FAR] += far
    for k, scope in enumerate(scopes):
        total, own, rate = totals[scope], room[k], rates[k]
        ends, common = own[ENDS], total[INSIDE] / (total[0] + total[1])
        background = (total[BETWEEN] + 1) / (total[FAR] + 1)
        within = ends * (ends * inside[k] + C.shrinkage * common) / (ends + C.shrinkage)
        rate.ratio = max(within / own[WITHIN] / background, least)
        rate.share, rate.inside, rate.parent = ends / (total[0] + total[1]), common, parents[k]
        own[KIN] /= max(own[AMONG], 1e-9) * background
        total[SUPPORT] += rate.share * math.log(max(rate.ratio, 1))
        total[POOLED] += within / background
        total[EXPECTED] += own[WITHIN]
    weights = totals[:, 0]
    for scope in scopes:
        weights[scope] = 0
    for k, scope in enumerate(scopes):
        # Where structure is faint, a community's own size and rate would feed on its errors.
        total, own, rate = totals[scope], room[k], rates[k]
        clarity = min(max(total[SUPPORT] / C.margin, 1e-9), 1)
        pooled = total[POOLED] / total[EXPECTED]
        excess = min(max(rate.ratio / max(pooled, 1e-30), 1e-30), MOST_EXCESS)
        ratio = max(rate.ratio / excess ** (1 - clarity**3), least)
        sibling = min(max(own[KIN], 1), max(ratio, 1))
        rate.ratio, rate.kin, rate.prior = ratio, math.log(sibling), sizes[k] ** clarity
        weights[scope] += rate.prior
        for way in range(2):
            excess = (ratio - 1) * own[HOME + way] + (sibling - 1) * own[NEAR + way]
            rate.penalty[way] = math.log1p(excess)
    for k, scope in enumerate(scopes):
        rates[k].prior /= max(weights[scope], 1)
