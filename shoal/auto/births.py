"""Small groups: nodes with a burst of new ties, which close on each other."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from shoal.algorithms.arrays import ranks
from shoal.algorithms.connectivity import components
from shoal.algorithms.jit import inline, kernel
from shoal.auto.constants import C
from shoal.auto.description import summed
from shoal.auto.dividing import EVEN, cluster, graph_of, within
from shoal.auto.frozen import AGES, Frozen
from shoal.auto.model import Model

# In a group of fewer members than this, each one can matter.
SMALL = 100

TERMS = np.dtype(
    [
        ("group", "i4"),  # A suspect's group, counting from 1, or 0.
        ("label", "i4"),
        ("inside", "i4"),  # Its ties to its group,
        ("home", "i4"),  # to its community,
        ("both", "i4"),  # and to members of both.
        ("leaving", "?"),
        ("expected", "f8"),  # The ties at home that it would have if it had stayed.
        ("nats", "f8"),  # What each of them says,
        ("echo", "f8"),  # and what it does if it is within the group too.
        ("naming", "f8"),
    ],
    align=True,
)
TALLY = np.dtype(
    [
        (name, "f8")
        for name in (
            "size",  # A group's members,
            "leaving",  # and those who are better off without it.
            "ties",  # Their entries,
            "squares",  # and the sum of each one's squared.
            "inside",  # Those within the group,
            "older",  # those of them that are not of the latest age,
            "loose",  # and those that lead to other suspects.
            "saved",  # The nats that its members save.
        )
    ]
)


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
    inside, volumes, squares = (np.bincount(pieces, each) for each in (own, degrees, degrees**2))
    ratios = np.maximum(_ratio.py_func(inside, volumes, squares, ends), 1.01)
    scales = volumes**2 / np.maximum(inside, 1) / ends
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
    rates, degrees = model.rates.take(labels), np.diff(frozen.starts)
    terms, tallies = np.zeros(frozen.n, TERMS), np.zeros(frozen.n + 1, TALLY)
    terms["group"], terms["label"], terms["nats"] = groups + 1, labels, np.log(rates["ratio"])
    terms["expected"] = -np.expm1(-np.maximum(*rates["penalty"].T)) * (labels >= 0) * degrees
    # Those who have just moved need no move to be explained, and vouch for each other in vain.
    prior = np.log(np.maximum(rates["prior"], 1e-9))
    terms["naming"] = naming - moved * (moving - prior * (moving > 0))
    brought = np.bincount(labels + 1, moved & (degrees > 0))[labels + 1]
    brought = np.minimum(brought / np.maximum(members[labels], 1), 1)
    terms["echo"] = terms["nats"] * (1 - moved * brought)
    _settle(*frozen, terms, float(ends), float(model.trust[: AGES // 3].mean()), C.odd, tallies)

    groups, sizes, inside = terms["group"].astype(int), tallies["size"], tallies["inside"]
    evidence = tallies["saved"] + gammaln(np.maximum(sizes, 1)) - np.log(ends)
    proven = (evidence > C.margin * model.chain.inertia**2) & (sizes > 2)
    # A small one that is unproven may lack a member yet.
    evidence = np.where(proven, evidence, 1e-9 * (sizes >= C.group - 1) * (sizes < SMALL))
    evidence *= ~_merging(suspects, groups, sizes)
    # A group has not shown itself whole while much of its ties lead to other suspects, nor at the
    # first sight of it, unless it has hardly any other new ties, or is of newcomers.
    shares = inside / np.maximum(tallies["ties"], 1)
    new = 2 * np.bincount(groups, moving > 0, len(sizes)) < sizes
    seen = (C.group * tallies["older"] >= inside) | (shares > C.mingle) | new
    whole = proven & (sizes >= C.group) & (C.change * tallies["loose"] <= inside) & seen
    return Births(groups - 1, evidence[1:], shares[1:], whole[1:])


def _merging(suspects: Suspects, groups: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Where most of a community meets most of another, that is for a review to tell."""
    cells = ranks(groups << 32 | suspects.labels + 1)
    most = 2 * np.bincount(cells)[cells] > np.maximum(suspects.sizes[suspects.labels], 1)
    settled = (suspects.moving > 0) & ~suspects.moved
    return 2 * np.bincount(groups, most & settled, len(sizes)) >= sizes


@inline
def _ratio(inside: Any, volume: Any, squares: Any, ends: float) -> Any:
    """A group's ties inside, over those that activity alone would give."""
    return inside / np.maximum((volume**2 - squares) / ends, 1e-9)


@inline
def _tally(starts: np.ndarray, entries: np.ndarray, terms: np.ndarray, tallies: np.ndarray) -> None:
    """Count the ties of each group, and of its members."""
    for tally in tallies:
        tally.size = tally.inside = tally.ties = tally.squares = tally.older = tally.loose = 0
        tally.saved = tally.leaving = 0
    for node, own in enumerate(terms):
        if not own.group:
            continue
        tally, degree = tallies[own.group], starts[node + 1] - starts[node]
        inside = home = both = older = suspected = 0
        for entry in entries[starts[node] : starts[node + 1]]:
            label, same = -2 - entry.other, False
            if entry.other >= 0:
                label, same = terms[entry.other].label, terms[entry.other].group == own.group
            shared = (label == own.label) & (label >= 0)
            inside, home, both = inside + same, home + shared, both + (same & shared)
            older, suspected = older + (same & (entry.began > 0)), suspected + (entry.other >= 0)
        own.inside, own.home, own.both = inside, home, both
        tally.size, tally.ties = tally.size + 1, tally.ties + degree
        tally.inside, tally.squares = tally.inside + inside, tally.squares + degree**2
        tally.older, tally.loose = tally.older + older, tally.loose + suspected - inside


@kernel
def _settle(
    starts: np.ndarray,
    entries: np.ndarray,
    terms: np.ndarray,
    ends: float,
    trust: float,
    odd: float,
    tallies: np.ndarray,
) -> None:
    """Take members out of their groups, all at once, until hardly any would leave."""
    while True:
        _tally(starts, entries, terms, tallies)
        settled = True
        for node, own in enumerate(terms):
            if not own.group:
                continue
            tally, others = tallies[own.group], starts[node + 1] - starts[node] - own.inside
            ratio = _ratio(tally.inside, tally.ties, tally.squares, ends)
            gained = trust * own.inside * math.log(max(ratio, 1))
            # The members' other ties are the less likely for it.
            gained += others * math.log1p(-tally.inside / (tally.ties + C.shrinkage))
            gained -= own.both * own.echo
            # One who keeps up its ties at home is in two communities. The group pays for that.
            twice = own.inside * math.log(2) - math.log(odd) / tally.size
            lost = own.naming + min((own.home - own.both) * own.nats - own.expected, twice)
            tally.saved += gained / 2 - lost  # A tie is gained once, and not at each end.
            own.leaving = gained + math.log(tally.size) <= lost or own.inside < 2
            tally.leaving += own.leaving
            settled &= tally.leaving * SMALL <= tally.size
        if settled:
            return
        for own in terms:
            own.group *= not own.leaving
