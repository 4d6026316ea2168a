"""The one objective: the nats that a partition saves in describing some ties.

Ties inside community k come at a rate of its own times the ends' activity in each period, and the
rest at the background's rate. Marks have one tilt inside and one between. Labels have the prior of
a Chinese restaurant process. Communities compete within *scopes*, each with its own background.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, gammaln

from shoal.algorithms.jit import inline, kernel
from shoal.auto.constants import C
from shoal.auto.frozen import Frozen
from shoal.auto.marks import gain
from shoal.auto.model import Model, rates_of
from shoal.auto.sums import (
    CONTACTS,
    IN,
    OUT,
    OWN,
    REPEATS,
    TIES,
    Sums,
    Survey,
    joined_sums,
    sums_of,
)

EXPOSURE, PAIRS, SIZE, COLUMNS = range(4, 8)
"""A block of pairs has a link's columns, the ties that activity alone would give it, and its pairs.
A community also has its active nodes."""
INSIDE, WHOLE = range(2)


class Kind(NamedTuple):
    arcs: bool
    """Whether ties have a direction."""
    trust: float = 1.0
    """The power to which the likelihood of marks is raised."""
    simple: bool = True
    """Whether a pair has one tie at most. Two communities can have any number."""
    habits: bool = True
    """Whether repeats keep parts apart that never meet."""
    share: float = 1.0
    """These nodes' share of all activity."""


class MarkSample(NamedTuple):
    """What some entries show of marks: as `Blocks.mark_sums` gives it, and their classes."""

    sums: np.ndarray
    histograms: np.ndarray
    entries: int
    kind: Kind


class Blocks:
    """A labelling of frozen nodes, with its sums. `scopes` has the scope of each label."""

    def __init__(
        self,
        survey: Survey,
        sums: Sums,
        kind: Kind,
        scopes: np.ndarray,
        labels: Callable[[], np.ndarray],
    ) -> None:
        self.survey, self.sums, self.kind, self.scopes = survey, sums, kind, scopes
        self.frozen, self.marks, self._labels = survey.frozen, survey.marks, labels
        count, size = len(scopes), int(scopes.max()) + 1
        self.inside, self.ties = np.zeros((count, COLUMNS)), np.zeros(count)
        """Each community's block; and its ties in all, each end counting half."""
        self._totals = np.zeros((size, 2, COLUMNS))
        self._scales = np.zeros((size, 3, sums.activity.shape[2]))
        pairs = 1.0 if kind.simple else 1e6
        _weigh(*sums, scopes, kind.share, pairs, self.inside, self.ties, self._totals, self._scales)

    @classmethod
    def of(
        cls,
        ties: Frozen | Survey,
        labels: np.ndarray,
        kind: Kind,
        scopes: np.ndarray | None = None,
        outsiders: bool = False,
    ) -> Blocks:
        """A node labelled -1 is left out, with its ties. By default all labels share one scope.
        Links to other communities are kept apart if `outsiders` are wanted."""
        survey = ties if isinstance(ties, Survey) else Survey(ties, kind.trust)
        scopes = np.zeros(labels.max(initial=0) + 1, int) if scopes is None else scopes
        sums = sums_of(survey, labels, len(scopes), kind.arcs, outsiders)
        return cls(survey, sums, kind, scopes.astype(int, copy=False), lambda: labels)

    def relabelled(self, labels: np.ndarray, scopes: np.ndarray | None = None) -> Blocks:
        return Blocks.of(self.survey, labels, self.kind, scopes)

    def joined(self, groups: np.ndarray) -> Blocks:
        """The coarser labelling that puts each community in a group, within its scope."""
        scopes = np.zeros(groups.max() + 1, int)
        scopes[groups] = self.scopes

        def labels() -> np.ndarray:
            return np.append(groups, -1).astype(np.int32)[self.labels]

        sums = joined_sums(self.sums, groups, len(scopes))
        return Blocks(self.survey, sums, self.kind, scopes, labels)

    @cached_property
    def labels(self) -> np.ndarray:
        return self._labels()

    @property
    def sizes(self) -> np.ndarray:
        return self.sums.sizes

    @property
    def volumes(self) -> np.ndarray:
        """The ties that leave and reach each community."""
        return self.sums.activity[:, :OWN, 1:].sum(axis=2)

    def inside_shares(self) -> np.ndarray:
        return self.inside[:, TIES] / np.maximum(self.ties, 1e-9)

    def resolutions(self) -> np.ndarray:
        """For each scope, the logarithmic mean of the rates inside and between."""
        inside = self._totals[:, INSIDE]
        high, low = _rate(inside), _rate(self._totals[:, WHOLE] - inside)
        return (high - low + 1e-9) / (np.log(high / low) + 1e-9 / low)

    def siblings(self, coarse: Blocks, groups: np.ndarray) -> np.ndarray:
        """For each community of `coarse = self.joined(groups)`, whether the rate across its parts
        is well above the background's, and nearer to that inside them on the log scale."""
        parts = summed(self.inside, groups, len(coarse.scopes))
        between = (coarse._totals[:, WHOLE] - coarse._totals[:, INSIDE])[coarse.scopes]
        across, background = _rate(coarse.inside - parts), _rate(between)
        return across > np.maximum(np.sqrt(_rate(parts) * background), C.change * background)

    def contrasts(self, groups: np.ndarray) -> np.ndarray:
        """For each group of communities, the share of its ties that activity alone would put
        inside them, and their rate over that across them. For a group of one, both are 1."""
        parts, whole = summed(self.inside, groups), self.joined(groups).inside
        share = (parts[:, EXPOSURE] + 1e-9) / (whole[:, EXPOSURE] + 1e-9)
        found = np.column_stack([share, np.maximum(_rate(parts) / _rate(whole - parts), 1)])
        return np.where(np.bincount(groups)[:, None] > 1, found, 1)

    def sound(self, largest: np.ndarray) -> np.ndarray:
        """Which communities may stand beside one of this size. Among many nodes, chance cuts off
        a few, and trees of some size, but it does not make their ties repeat."""
        ties, sizes = self.inside[:, TIES], self.sizes
        firm = (ties >= sizes) | (self.inside[:, REPEATS] >= C.habit * ties)
        return (ties > 0) & ((sizes * C.group >= largest) | (firm & (sizes >= C.group)))

    def mark_sums(self) -> tuple[np.ndarray, np.ndarray]:
        """The ties and their marks, inside and between, over all scopes."""
        inside, whole = self._totals[:, :, :REPEATS].sum(axis=0)
        return inside, whole - inside

    def mark_sample(self) -> MarkSample:
        sums, entries = np.array(self.mark_sums()), len(self.frozen.entries)
        return MarkSample(sums, self.marks.histograms, entries, self.kind)

    def lifts(self) -> np.ndarray:
        return np.exp(self.marks.log_ratios(*self.mark_sums()))

    def model(self) -> Model:
        lifts = self.lifts()
        given = self.sizes, self.volumes, self.inside_shares(), self.scopes
        return Model(rates_of(*given, 1 / lifts.max()), lifts)

    def saved(self) -> np.ndarray:
        """For each scope, the nats saved over its being one community."""
        return self.saved_over(self.joined(self.scopes), self.scopes)

    def saved_over(self, coarse: Blocks, groups: np.ndarray) -> np.ndarray:
        """For each community of `coarse = self.joined(groups)`, the nats saved by dividing it."""
        saved, parts = np.zeros(len(coarse.scopes)), np.zeros_like(coarse.inside)
        given = coarse.inside, coarse.scopes, coarse._totals, self.marks.tilts, self.kind.habits
        _saved_over(self.inside, groups.astype(int, copy=False), *given, parts, saved)
        return saved

    def saved_apart(self, first: np.ndarray, second: np.ndarray, cuts: np.ndarray) -> np.ndarray:
        """For some pairs of communities, the nats saved by their being two and not one. `cuts` has
        the columns of the ties between them."""
        saved, room = np.empty(len(first)), np.empty((2, COLUMNS))
        given = self.inside, self.sums.activity, self.scopes, self._totals, self._scales
        _saved_apart(first, second, cuts, *given, self.marks.tilts, room, saved)
        return saved

    def saved_alone(self) -> np.ndarray:
        """For each scope, about the most nats that one community saves beside all others as one."""
        saved = np.full(len(self._totals), -np.inf)
        _saved_alone(self.inside, self.ties, self.scopes, self._totals, saved)
        return saved

    def naming_apart(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return -betaln(np.maximum(self.sizes[first], 1), np.maximum(self.sizes[second], 1))

    def naming(self, groups: np.ndarray, count: int) -> np.ndarray:
        """The nats that it takes to say how each group is divided."""
        sizes = np.maximum(summed(self.sizes, groups, count), 1)
        return gammaln(sizes) - summed(gammaln(np.maximum(self.sizes, 1)), groups, count)


def summed(values: np.ndarray, groups: np.ndarray, count: int | None = None) -> np.ndarray:
    """The sum of the rows of each group."""
    count = int(groups.max(initial=0)) + 1 if count is None else count
    if values.ndim == 1:
        return np.bincount(groups, values, count).astype(float, copy=False)
    width = values.shape[1]
    cells = (groups[:, None] * width + np.arange(width)).ravel()
    return np.bincount(cells, values.ravel(), count * width).reshape(count, width)


def _rate(blocks: np.ndarray) -> np.ndarray:
    return (blocks[:, TIES] + 0.5) / (np.maximum(blocks[:, EXPOSURE], 0) + 0.5)


@inline
def _distinct_pairs(sources: float, targets: float, both: float, share: float) -> float:
    """The unordered pairs that these nodes can be in, who are this `share` of all."""
    return (sources * targets - both**2 / 2) / share - both / 2


@inline
def _expose(block: np.ndarray, activity: np.ndarray, a: int, b: int, scales: np.ndarray) -> None:
    """Give a block the exposure and pairs of community `a` together with `b`, or alone if that is
    the same. One that is sparser than chance gains nothing by that."""
    block[EXPOSURE], also = 0, 1.0 * (a != b)
    for period in range(activity.shape[2]):
        out = activity[a, OUT, period] + also * activity[b, OUT, period]
        into = activity[a, IN, period] + also * activity[b, IN, period]
        own = activity[a, OWN, period] + also * activity[b, OWN, period]
        if period:
            block[EXPOSURE] += (out * into - own) * scales[period]
        else:
            block[PAIRS] = _distinct_pairs(out, into, own, 1.0) * scales[period]
    block[EXPOSURE] = min(block[EXPOSURE], block[TIES])


@kernel(brief=True)
def _weigh(
    starts: np.ndarray,
    others: np.ndarray,
    links: np.ndarray,
    activity: np.ndarray,
    sizes: np.ndarray,
    scopes: np.ndarray,
    share: float,
    pairs: float,
    inside: np.ndarray,
    ties: np.ndarray,
    totals: np.ndarray,
    scales: np.ndarray,
) -> None:
    """Write each community's block, and each scope's blocks inside and in all. The first row of a
    scope's `scales` gets what turns a product of activities into ties, or in period 0 pairs."""
    periods = activity.shape[2]
    for label, scope in enumerate(scopes):
        for link in range(starts[label], starts[label + 1]):
            ties[label] += links[link, TIES]
            for column in range(4):
                totals[scope, WHOLE, column] += links[link, column]
                inside[label, column] += links[link, column] * (others[link] == label)
        for way in range(3):
            for period in range(periods):
                scales[scope, way, period] += activity[label, way, period]
    for scope, scale in enumerate(scales):
        whole, lost = totals[scope, WHOLE], 0.0
        whole[EXPOSURE] = whole[TIES]
        whole[PAIRS] = _distinct_pairs(scale[OUT, 0], scale[IN, 0], scale[OWN, 0], share) * pairs
        for period in range(1, periods):
            scale[0, period] = 1 / max((scale[OUT, period] + scale[IN, period]) / (2 * share), 1e-9)
            lost += scale[OWN, period] * scale[0, period]  # Nobody has a tie to itself.
        for period in range(1, periods):
            scale[0, period] *= whole[TIES] / max(whole[TIES] - lost, 1e-9)
        scale[0, 0] = pairs
    for label, scope in enumerate(scopes):
        inside[label, SIZE] = sizes[label]
        _expose(inside[label], activity, label, label, scales[scope, 0])
        for column in range(COLUMNS):
            totals[scope, INSIDE, column] += inside[label, column]


@inline
def _fit(ties: float, exposure: float, pairs: float) -> float:
    """The Bernoulli log-likelihood ratio of a block's own density, over that by activity alone."""
    ties, expected = max(ties, 1e-300), max(exposure, 1e-9)
    pairs = max(pairs, ties, expected * C.slack)
    absent = (pairs - ties) * math.log(max((pairs - ties) / (pairs - expected), 1e-300))
    return ties * math.log(ties / expected) + absent


@inline
def _pairs(block: np.ndarray) -> float:
    """A community's pairs, with those of nodes that might have had a tie and are unseen for lack of
    one. Else a node and all who have called it once would be a perfect community. It is the more
    numerous of sources and targets that lack ties, and their degrees are a truncated Poisson's."""
    half = block[SIZE] / 2
    degree = block[TIES] / max(half + math.sqrt(max(half**2 - block[PAIRS], 0.0)), 1.0)
    return float(block[PAIRS] / max(-math.expm1(2 * (1 - degree)), 1e-3))


@inline
def _score(block: np.ndarray) -> float:
    """A community's own terms: its ties, the cost of its rate, and the prior of its size."""
    fit = _fit(block[TIES], block[EXPOSURE], _pairs(block))
    return fit - math.log1p(block[TIES]) / 2 + math.lgamma(max(block[SIZE], 1))


@inline
def _pooled(totals: np.ndarray, old: np.ndarray, new: np.ndarray, tilts: np.ndarray) -> float:
    def within(column: int) -> float:
        return float(totals[INSIDE, column] + (new[column] - old[column]))

    def between(column: int) -> float:
        return max(totals[WHOLE, column] - within(column), 0.0)

    nats = _fit(between(TIES), between(EXPOSURE), between(PAIRS))
    for mark in range(2):
        column = CONTACTS + mark
        nats += gain(tilts[mark], within(TIES), within(column), between(TIES), between(column))
    return nats


@inline
def _shared(totals: np.ndarray, old: np.ndarray, new: np.ndarray, tilts: np.ndarray) -> float:
    """By how much the terms that a scope's communities share, the background and the marks, rise
    if the pairs that are inside communities include `new` in place of `old`."""
    return _pooled(totals, old, new, tilts) - _pooled(totals, old, old, tilts)


@kernel(brief=True)
def _saved_over(
    inside: np.ndarray,
    groups: np.ndarray,
    wholes: np.ndarray,
    scopes: np.ndarray,
    totals: np.ndarray,
    tilts: np.ndarray,
    habits: bool,
    parts: np.ndarray,
    saved: np.ndarray,
) -> None:
    for label, group in enumerate(groups):
        saved[group] += _score(inside[label])
        for column in range(COLUMNS):
            parts[group, column] += inside[label, column]
    for group, whole in enumerate(wholes):
        saved[group] += _shared(totals[scopes[group]], whole, parts[group], tilts) - _score(whole)
    for label, group in enumerate(groups):  # Of parts that never meet, every repeat counts.
        ties, repeats = inside[label, TIES], inside[label, REPEATS]
        if habits and parts[group, TIES] == wholes[group, TIES] and repeats >= C.habit * ties > 0:
            saved[group] += repeats * math.log(wholes[group, TIES] / ties)


@kernel(brief=True)
def _saved_alone(
    inside: np.ndarray, ties: np.ndarray, scopes: np.ndarray, totals: np.ndarray, saved: np.ndarray
) -> None:
    """It is in Poisson form, and leaves out marks."""
    for label, scope in enumerate(scopes):
        block, own, whole = inside[label], ties[label], totals[scope, WHOLE, TIES]
        size, rest = block[SIZE], totals[scope, INSIDE, SIZE] - block[SIZE]
        if size and rest:
            nats = math.lgamma(size) + math.lgamma(rest) - math.lgamma(size + rest)
            seen, expected = block[TIES], block[EXPOSURE]
            for base, sign in ((0.0, 1), (2 * own, -2), (whole - 2 * own, 1)):  # In, across, out.
                count = max(base + sign * seen, 1e-9)
                nats += count * math.log(count / max(base + sign * expected, 1e-9))
            saved[scope] = max(saved[scope], nats)


@kernel(brief=True)
def _saved_apart(
    first: np.ndarray,
    second: np.ndarray,
    cuts: np.ndarray,
    inside: np.ndarray,
    activity: np.ndarray,
    scopes: np.ndarray,
    totals: np.ndarray,
    scales: np.ndarray,
    tilts: np.ndarray,
    room: np.ndarray,
    saved: np.ndarray,
) -> None:
    parts, both = room[0], room[1]
    for pair, a in enumerate(first):
        b, scope = second[pair], scopes[a]
        for column in range(COLUMNS):
            parts[column] = inside[a, column] + inside[b, column]
            both[column] = parts[column] + (cuts[pair, column] if column < EXPOSURE else 0)
        _expose(both, activity, a, b, scales[scope, 0])
        own = _score(inside[a]) + _score(inside[b]) - _score(both)
        saved[pair] = own - _shared(totals[scope], parts, both, tilts)
