"""Small groups: nodes with a burst of new ties, which close on each other."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from shoal.algorithms.connectivity import components
from shoal.auto.constants import C
from shoal.auto.description import summed
from shoal.auto.dividing import EVEN, cluster, graph_of, within
from shoal.auto.frozen import AGES, Frozen
from shoal.auto.model import Model


class Births(NamedTuple):
    groups: np.ndarray
    """Each node's group, or -1."""
    evidence: np.ndarray
    inside: np.ndarray
    """The share of each group's new ties' ends that lead inside it."""


class Suspects(NamedTuple):
    """Nodes that have had a burst, with their new ties."""

    frozen: Frozen
    labels: np.ndarray
    naming: np.ndarray
    """The nats that it takes to name each as a member,"""
    moving: np.ndarray
    """and the further nats by which the filter would hold it back."""
    ends: float
    """Twice the number of everyone's new ties."""


def find_births(suspects: Suspects, model: Model, seed: int) -> Births | None:
    """Groups that describe their members' new ties better than their communities do. Each piece
    of the 2-core is tried whole, and as Louvain divides it at the resolution that suits it."""
    frozen, ends = suspects.frozen, suspects.ends
    degrees, core = np.diff(frozen.starts), np.zeros(frozen.n, np.int32)
    inner = within(frozen, core)
    while (weak := (np.diff(inner.starts) < 2) & (core == 0)).any():
        core[weak] = -1
        inner = within(inner, core)
    if len(inner.entries) < 2 * C.group:
        return None
    pieces, own = components(graph_of(inner, EVEN)), np.diff(inner.starts)
    # A piece with one cycle is no denser than chance makes them.
    sizes = np.bincount(pieces)
    if not ((sizes >= C.group) & (np.bincount(pieces, own) > 2 * sizes)).any():
        return None
    suspects = suspects._replace(labels=_placed(inner, suspects.labels, degrees))
    ratios = np.maximum(_ratios(pieces, own, degrees, ends), 1.01)
    scales = np.bincount(pieces, degrees) ** 2 / np.maximum(np.bincount(pieces, own), 1) / ends
    parts = cluster(inner, pieces, EVEN, seed, (ratios - 1) / np.log(ratios) * scales + 1e-9)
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
    return Births(groups, evidence[born], np.append(whole.inside, divided.inside)[born])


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
    frozen, labels, naming, moving, ends = suspects
    owners, others, degrees = frozen.owners(), frozen.entries["other"], np.diff(frozen.starts)
    theirs = np.where(others >= 0, labels[np.maximum(others, 0)], -2 - others)
    rates, trust = model.rates[labels], model.trust[: AGES // 3].mean()
    support = np.where(
        (theirs == labels[owners]) & (theirs >= 0), np.log(rates["ratio"])[owners], 0
    )
    expected = np.where(labels >= 0, -np.expm1(-rates["penalty"].max(axis=1)), 0) * degrees
    lost = naming - expected + np.bincount(owners, support, frozen.n)
    groups = groups + 1
    while True:
        same = (np.append(groups, 0)[np.maximum(others, -1)] == groups[owners]) & (others >= 0)
        own, sizes = (
            np.bincount(owners, same, frozen.n),
            np.bincount(groups, minlength=frozen.n + 1),
        )
        gained = trust * xlogy(own, np.maximum(_ratios(groups, own, degrees, ends), 1)[groups])
        shares = summed(own, groups, len(sizes)) / np.maximum(
            summed(degrees, groups, len(sizes)), 1
        )
        keen = gained - degrees * shares[groups] + np.log(sizes[groups]) > lost + moving
        if not (leaving := (groups > 0) & (~keen | (own < 2))).any():
            break
        groups[leaving] = 0
    # A tie within the group is gained once, and not at each end.
    each = (gained - own + np.bincount(owners, support * same, frozen.n)) / 2 - lost
    evidence = summed(each, groups, len(sizes)) + gammaln(np.maximum(sizes, 1)) - np.log(ends)
    # A group has not shown itself whole while much of its ties lead to other suspects, nor at the
    # first sight of it, unless it has hardly any other new ties, or is of newcomers.
    known = np.bincount(groups, moving > 0, len(sizes))
    older = np.bincount(groups[owners], same & (frozen.entries["began"] > 0), len(sizes))
    inside = summed(own, groups, len(sizes))
    open_ties = summed(np.bincount(owners, ~same & (others >= 0), frozen.n), groups, len(sizes))
    born = (
        (evidence > C.margin * model.chain.inertia**2)
        & (sizes >= C.group)
        & (C.change * open_ties <= inside)
        & ((C.group * older >= inside) | (shares > C.mingle) | (2 * known < sizes))
    )
    return Births(groups - 1, np.where(born, evidence, 0)[1:], shares[1:])


def _ratios(groups: np.ndarray, inside: np.ndarray, degrees: np.ndarray, ends: float) -> np.ndarray:
    """Each group's ties inside, over those that activity alone would give."""
    volumes = np.bincount(groups, degrees)
    exposure = (volumes**2 - np.bincount(groups, degrees**2.0)) / ends
    return np.bincount(groups, inside) / np.maximum(exposure, 1e-9)
