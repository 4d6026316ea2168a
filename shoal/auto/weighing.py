"""What a small group saves: its members' new ties, in it against in their own communities."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from shoal.algorithms.arrays import ranks
from shoal.algorithms.jit import inline, kernel
from shoal.auto.constants import C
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
        ("known", "?"),  # Whether it is no newcomer.
        ("leaving", "?"),
        ("expected", "f8"),  # The ties at home that it would have if it had stayed.
        ("nats", "f8"),  # What each of them says,
        ("echo", "f8"),  # and what it does if it is within the group too.
        ("naming", "f8"),
    ],
    align=True,
)
TALLY = np.dtype(
    [("dated", "f8", AGES)]  # A group's known members' entries, by when they began.
    + [
        (name, "f8")
        for name in (
            "size",  # A group's members,
            "leaving",  # and those who are better off without it.
            "ties",  # Their entries,
            "squares",  # and the sum of each one's squared.
            "inside",  # Those within the group,
            "older",  # those of them that are not of the latest age,
            "loose",  # and those that lead to other suspects.
            "ratio",  # Its ties inside, over those that activity alone would give.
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
    """Twice the number of everyone's new ties,"""
    shares: np.ndarray
    """and the share of those that began in each age bin."""
    sizes: np.ndarray
    """Each community's active members."""


class Scales:
    """Weighs ways to group some suspects."""

    def __init__(self, suspects: Suspects, model: Model) -> None:
        self._suspects, self._model = suspects, model
        self._terms = _terms(_placed(suspects, model), model)

    def weigh(self, groups: np.ndarray) -> Births:
        """Let go of the members who are better off where they are, and weigh what is left."""
        suspects, terms = self._suspects, self._terms.copy()
        terms["group"], tallies = groups + 1, np.zeros(groups.max() + 2, TALLY)
        trust = float(self._model.trust[: AGES // 3].mean())
        _settle(*suspects.frozen, terms, float(suspects.ends), suspects.shares, trust, tallies)
        return _judged(suspects, self._model, terms["group"].astype(int), tallies)


def _placed(suspects: Suspects, model: Model) -> Suspects:
    """The suspects, each in the community that has most of its new ties if that explains them
    better, move and all. A group must beat that, or a few who join one community would be one."""
    frozen, labels, moved = suspects[:3]
    owners, others, degrees = frozen.owners(), frozen.entries["other"], np.diff(frozen.starts)
    theirs = np.where(others >= 0, labels[others.clip(0)], -2 - others)
    told = (theirs >= 0) & ((others < 0) | ~moved[others.clip(0)] | (labels[owners] < 0))
    away = told & (theirs != labels[owners])
    keys, counts = np.unique(owners[away].astype(int) << 32 | theirs[away], return_counts=True)
    order = np.argsort(counts, kind="stable")
    rivals, ties = np.full(frozen.n, -1, labels.dtype), np.zeros(frozen.n)
    rivals[keys[order] >> 32], ties[keys[order] >> 32] = keys[order] & 0xFFFFFFFF, counts[order]
    home = np.bincount(owners, (theirs == labels[owners]) & (theirs >= 0), frozen.n)
    (nats, share, prior), (own, expected, _) = _rates(model, rivals), _rates(model, labels)
    gain = ties * nats - home * own - (share - expected) * degrees - suspects.moving + prior
    # A newcomer's first few ties may as well be to the nodes that a group gathers around.
    better = (gain > 0) & (rivals >= 0) & ((labels >= 0) | (ties >= C.group))
    return suspects._replace(labels=np.where(better, rivals, labels), moved=moved | better)


def _rates(model: Model, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each label: the nats of a tie at home, the share expected there, and the log prior."""
    rates = model.rates
    share = np.append(-np.expm1(-np.maximum(*rates["penalty"].T)), np.float32(0))
    nats, prior = np.log(rates["ratio"]), np.log(np.maximum(rates["prior"], 1e-9))
    return nats.take(labels), share.take(labels), prior.take(labels)


def _terms(suspects: Suspects, model: Model) -> np.ndarray:
    frozen, labels, moved, naming, moving = suspects[:5]
    (nats, share, prior), degrees = _rates(model, labels), np.diff(frozen.starts)
    terms = np.zeros(frozen.n, TERMS)
    terms["label"], terms["nats"] = labels, nats
    terms["expected"], terms["known"] = share * degrees, moving > 0
    # Those who have just moved need no move to be explained, and vouch for each other in vain.
    terms["naming"] = naming - moved * (moving - prior * (moving > 0))
    brought = np.bincount(labels + 1, moved & (degrees > 0))[labels + 1]
    brought = np.minimum(brought / np.maximum(suspects.sizes[labels], 1), 1)
    terms["echo"] = nats * (1 - moved * brought)
    return terms


def _judged(suspects: Suspects, model: Model, groups: np.ndarray, tallies: np.ndarray) -> Births:
    sizes, inside = tallies["size"], tallies["inside"]
    evidence = tallies["saved"] + gammaln(np.maximum(sizes, 1)) - np.log(suspects.ends)
    proven = (evidence > C.margin * model.chain.inertia**2) & (sizes > 2)
    # A small one that is unproven may lack a member yet.
    evidence = np.where(proven, evidence, 1e-9 * (sizes >= C.group - 1) * (sizes < SMALL))
    evidence *= ~_merging(suspects, groups, sizes)
    # A group has not shown itself whole while much of its ties lead to other suspects, nor at the
    # first sight of it, unless it has hardly any other new ties, or is of newcomers.
    shares = inside / np.maximum(tallies["ties"], 1)
    new = 2 * np.bincount(groups, suspects.moving > 0, len(sizes)) < sizes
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
def _tally(starts: np.ndarray, entries: np.ndarray, terms: np.ndarray, tallies: np.ndarray) -> None:
    """Count the ties of each group, and of its members."""
    for tally in tallies:
        tally.inside = tally.ties = tally.squares = tally.older = tally.loose = 0
        for age in range(AGES if tally.size else 0):
            tally.dated[age] = 0
        tally.size = tally.saved = tally.leaving = 0
    for node, own in enumerate(terms):
        if not own.group:
            continue
        tally, degree = tallies[own.group], starts[node + 1] - starts[node]
        inside = home = both = older = suspected = 0
        for entry in entries[starts[node] : starts[node + 1]]:
            label, same = -2 - entry.other, False
            if entry.other >= 0:
                label, same = terms[entry.other].label, terms[entry.other].group == own.group
            tally.dated[entry.began] += own.known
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
    shares: np.ndarray,
    trust: float,
    tallies: np.ndarray,
) -> None:
    """Take members out of their groups, all at once, until hardly any would leave."""
    while True:
        _tally(starts, entries, terms, tallies)
        for tally in tallies:
            crowding = 0.0  # Old hands who are busy at once meet the more, and are no group for it.
            for age in range(AGES if tally.size else 0):
                crowding += (tally.dated[age] / max(tally.ties, 1)) ** 2 / shares[age]
            expected = max(crowding, 1) * (tally.ties**2 - tally.squares) / ends
            tally.ratio = tally.inside / max(expected, 1e-9)
        settled = True
        for node, own in enumerate(terms):
            if not own.group:
                continue
            tally, others = tallies[own.group], starts[node + 1] - starts[node] - own.inside
            gained = trust * own.inside * math.log(max(tally.ratio, 1))
            # The members' other ties are the less likely for it.
            gained += others * math.log1p(-tally.inside / (tally.ties + C.shrinkage))
            gained -= own.both * own.echo
            # One who keeps up its ties at home is in two communities. The group pays for that.
            twice = own.inside * math.log(2) - math.log(C.odd) / tally.size
            lost = own.naming + min((own.home - own.both) * own.nats - own.expected, twice)
            tally.saved += gained / 2 - lost  # A tie is gained once, and not at each end.
            own.leaving = gained + math.log(tally.size) <= lost or own.inside < 2
            tally.leaving += own.leaving
            settled &= tally.leaving * SMALL <= tally.size
        if settled:
            return
        for own in terms:
            own.group *= not own.leaving
