"""The block model's parameters, in the form that a node's posterior needs."""

from typing import NamedTuple

import numpy as np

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


class Chain(NamedTuple):
    """How a node's community changes, and when its ties say so."""

    hazard: float
    """Per round. With 0, the dates of ties do not count."""
    inertia: float
    """By how much bursts make evidence look stronger than it is."""
    loyalty: float
    """The odds by which another community must lead for a label to change."""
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
    chain: Chain = Chain(0.0, 1.0, 1.0, np.inf, 0.0, 0.0, 0.0, 0.0)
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

    def total(values: np.ndarray, groups: np.ndarray = scopes) -> np.ndarray:
        return np.bincount(groups, values)[groups]

    volumes = volumes + 1e-3
    ends, rates = volumes.sum(axis=1), np.zeros(len(sizes), RATES)
    shares = np.column_stack([side / total(side) for side in volumes.T])[:, ::-1]
    # The chance that a member's tie, out and in, leads to each set of nodes by activity alone.
    own = shares * (1 - 1 / np.maximum(sizes, 2))[:, None]
    near = np.zeros_like(own)
    if parents is None or kin is None:
        parents, kin = np.arange(len(sizes)), np.zeros(len(sizes))
    else:
        near = np.column_stack([total(side, parents) for side in shares.T]) - shares
    expected = [(volumes * each).sum(axis=1) for each in (own, near, 1 - shares - near)]
    kin = np.where(expected[1] > 1e-9, np.minimum(kin, 1 - inside), 0)
    background = (total(ends * (1 - inside - kin)) + 1) / (total(expected[2]) + 1)
    common = total(ends * inside) / total(ends)
    inside = (ends * inside + C.shrinkage * common) / (ends + C.shrinkage)
    ratio = np.maximum(ends * inside / expected[0] / background, least)
    # Where structure is faint, a community's own size and rate would feed on its errors.
    support = total(ends * np.log(np.maximum(ratio, 1))) / total(ends)
    clarity = np.clip(support / C.margin, 1e-9, 1)
    pooled, weights = total(ends * inside) / total(expected[0]) / background, sizes**clarity
    ratio = np.maximum(pooled * (ratio / np.maximum(pooled, 1e-30)) ** clarity**3, least)
    sibling = np.clip(ends * kin / np.maximum(expected[1], 1e-9) / background, 1, np.fmax(ratio, 1))
    rates["prior"] = weights / np.maximum(total(weights), 1)
    rates["ratio"], rates["kin"], rates["parent"] = ratio, np.log(sibling), parents
    rates["share"], rates["inside"] = ends / total(ends), common
    rates["penalty"] = np.log1p((ratio - 1)[:, None] * own + (sibling - 1)[:, None] * near)
    return rates
