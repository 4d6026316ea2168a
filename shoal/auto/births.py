"""Small groups: nodes with a burst of new ties, which close on each other."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from shoal.algorithms.arrays import ranks
from shoal.algorithms.connectivity import components
from shoal.auto.constants import C
from shoal.auto.description import summed
from shoal.auto.dividing import EVEN, cluster, graph_of, within
from shoal.auto.frozen import AGES, Frozen
from shoal.auto.model import Model

# In a group of fewer members than this, each one can matter.
SMALL = 100


class Births(NamedTuple):
    groups: np.ndarray
    """Each node's group, or -1."""
    evidence: np.ndarray
    inside: np.ndarray
    """The share of each group's new ties' ends that lead inside it."""
    whole: np.ndarray
    """Whether it is proven and has shown itself whole, and so is born."""


class Suspects(NamedTuple):
    """Nodes that have had a burst, with their new ties."""

    frozen: Frozen
    labels: np.ndarray
    moved: np.ndarray
    """Which have only just come to their labels, and maybe on each other's word."""
    naming: np.ndarray
    """The nats that it takes to name each as a member,"""
    moving: np.ndarray
    """and the nats of a move, for one that is not new."""
    ends: float
    """Twice the number of everyone's new ties."""
    sizes: np.ndarray
    """Each community's active members."""


def find_births(suspects: Suspects, model: Model, seed: int) -> Births | None:
    """Groups that describe their members' new ties better than their communities do. Each piece
    of the 2-core is tried whole, and as Louvain divides it at the resolution that suits it."""
    frozen, ends = suspects.frozen, suspects.ends
    degrees, core = np.diff(frozen.starts), np.zeros(frozen.n, np.int32)
    inner = within(frozen, core)
    # A group shows in the ties that labels do not explain.
    labels = np.where(suspects.moved | (len(model.rates) < 2), -1, suspects.labels)
    own = labels[inner.owners()]
    inner = inner.only((own < 0) | (own != labels[inner.entries["other"]]))
    while (weak := (np.diff(inner.starts) < 2) & (core == 0)).any():
        core[weak] = -1
        inner = within(inner, core)
    if len(inner.entries) < 2 * C.group:
        return None
    pieces, own = components(graph_of(inner, EVEN)), np.diff(inner.starts)
    # A piece with one cycle is no denser than chance makes them.
    sizes = np.bincount(pieces)
    dense = ((sizes >= C.group - 1) & (np.bincount(pieces, own) > 2 * sizes))[pieces]
    if not dense.any():
        return None
    core[~dense], frozen = -1, frozen.only(np.repeat(dense, degrees))
    inner, own = within(inner, core), own * dense
    suspects = suspects._replace(frozen=frozen, labels=_placed(inner, suspects.labels, degrees))
    ratios = np.maximum(_ratios(pieces, own, degrees, ends), 1.01)
    scales = np.bincount(pieces, degrees) ** 2 / np.maximum(np.bincount(pieces, own), 1) / ends
    resolutions = (ratios - 1) / np.log(ratios) * scales + 1e-9
    parts = cluster(graph_of(inner, EVEN), pieces, seed, resolutions)
    whole, divided = (
        _weigh(suspects, model, np.where(core < 0, core, each)) for each in (pieces, parts)
    )
    homes = np.zeros(frozen.n, int)
    homes[parts] = pieces
    finer = summed(divided.evidence, homes, frozen.n) > whole.evidence
    evidence = np.concatenate([whole.evidence * ~finer, divided.evidence * finer[homes]])
    if not (born := evidence > 0).any():
        return None
    numbers = np.where(born, born.cumsum() - 1, -1)
    groups = np.where(finer[pieces], divided.groups, whole.groups)
    groups = np.where(groups < 0, -1, numbers[groups + frozen.n * finer[pieces]])
    rest = (np.append(*both)[born] for both in zip(whole[2:], divided[2:], strict=True))
    return Births(groups, evidence[born], *rest)


def _placed(inner: Frozen, labels: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """The labels, with a newcomer in the community that has most of its ties, if one has."""
    owners, theirs = inner.owners(), labels[inner.entries["other"]]
    told = (labels[owners] < 0) & (theirs >= 0)
    keys, counts = np.unique(owners[told].astype(int) << 32 | theirs[told], return_counts=True)
    labels, keys = labels.copy(), keys[(2 * counts > degrees[keys >> 32]) & (counts >= C.group)]
    labels[keys >> 32] = keys & 0xFFFFFFFF
    return labels


def _weigh(suspects: Suspects, model: Model, groups: np.ndarray) -> Births:
    """Let go of the members who are better off where they are, and weigh what is left."""
    frozen, labels, moved, naming, moving, ends, members = suspects
    owners, others, degrees = frozen.owners(), frozen.entries["other"], np.diff(frozen.starts)
    theirs = np.where(others >= 0, labels[np.maximum(others, 0)], -2 - others)
    rates, trust = model.rates[labels], model.trust[: AGES // 3].mean()
    nats = np.log(rates["ratio"])
    shared = (theirs == labels[owners]) & (theirs >= 0)
    expected = np.where(labels >= 0, -np.expm1(-rates["penalty"].max(axis=1)), 0) * degrees
    home = np.bincount(owners, shared, frozen.n)
    # Those who have just moved need no move to be explained, and vouch for each other in vain.
    naming = naming - moved * (moving - np.log(np.maximum(rates["prior"], 1e-9)) * (moving > 0))
    members = np.maximum(members[labels], 1)
    brought = np.bincount(labels + 1, moved & (degrees > 0))[labels + 1]
    echo = nats * (1 - moved * np.minimum(brought / members, 1))
    groups = groups.astype(int) + 1
    rows = np.flatnonzero(others >= 0)  # The entries within a group, which only grow fewer.
    while True:
        sources = owners[rows]
        kept = (groups[others[rows]] == groups[sources]) & (groups[sources] > 0)
        rows, sources = rows[kept], sources[kept]
        own, both = (np.bincount(sources, each, frozen.n) * 1.0 for each in (None, shared[rows]))
        sizes = np.bincount(groups, minlength=frozen.n + 1)
        gained = trust * xlogy(own, np.maximum(_ratios(groups, own, degrees, ends), 1)[groups])
        inside, every = (summed(each, groups, len(sizes)) for each in (own, degrees))
        shares = inside / np.maximum(every, 1)
        # The members' other ties are the less likely for it.
        gained += xlog1py(degrees - own, -inside[groups] / (every[groups] + C.shrinkage))
        # A member that keeps up its ties at home is in two communities. The group pays for that.
        twice = own * np.log(2) - np.log(C.odd) / sizes[groups]
        lost = naming + np.minimum((home - both) * nats - expected, twice)
        keen = gained + np.log(sizes[groups]) > lost + both * echo
        leaving = (groups > 0) & (~keen | (own < 2))
        if not (np.bincount(groups, leaving, len(sizes)) * SMALL > sizes).any():
            break
        groups[leaving] = 0
    # A tie within the group is gained once, and not at each end.
    each = (gained - both * echo) / 2 - lost
    evidence = summed(each, groups, len(sizes)) + gammaln(np.maximum(sizes, 1)) - np.log(ends)
    proven = (evidence > C.margin * model.chain.inertia**2) & (sizes > 2)
    # A small one that is unproven may lack a member yet.
    evidence = np.where(proven, evidence, 1e-9 * (sizes >= C.group - 1) * (sizes < SMALL))
    evidence *= ~_merging(suspects, groups, sizes)
    same = np.zeros(len(others), bool)
    same[rows] = True
    whole = proven & _whole(suspects, groups, same, sizes, shares)
    return Births(groups - 1, evidence[1:], shares[1:], whole[1:])


def _merging(suspects: Suspects, groups: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Where most of a community meets most of another, that is for a review to tell."""
    cells = ranks(groups << 32 | suspects.labels + 1)
    most = 2 * np.bincount(cells)[cells] > np.maximum(suspects.sizes[suspects.labels], 1)
    settled = (suspects.moving > 0) & ~suspects.moved
    return 2 * np.bincount(groups, most & settled, len(sizes)) >= sizes


def _whole(
    suspects: Suspects, groups: np.ndarray, same: np.ndarray, sizes: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """A group has not shown itself whole while much of its ties lead to other suspects, nor at the
    first sight of it, unless it has hardly any other new ties, or is of newcomers. `same` marks the
    entries within a group, and `shares` has their share of each group's."""
    entries, owners = suspects.frozen.entries, groups[suspects.frozen.owners()]
    inside, older, loose = (
        np.bincount(owners, each, len(sizes))
        for each in (same, same & (entries["began"] > 0), ~same & (entries["other"] >= 0))
    )
    new = 2 * np.bincount(groups, suspects.moving > 0, len(sizes)) < sizes
    seen = (C.group * older >= inside) | (shares > C.mingle) | new
    return (sizes >= C.group) & (C.change * loose <= inside) & seen


def _ratios(groups: np.ndarray, inside: np.ndarray, degrees: np.ndarray, ends: float) -> np.ndarray:
    """Each group's ties inside, over those that activity alone would give."""
    volumes = np.bincount(groups, degrees)
    exposure = (volumes**2 - np.bincount(groups, degrees**2.0)) / ends
    return np.bincount(groups, inside) / np.maximum(exposure, 1e-9)
