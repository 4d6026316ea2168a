"""The one objective: the nats that a partition saves in describing some ties.

Ties inside community k come at a rate of its own times the ends' activity in each period, and the
rest at the background's rate. Marks have one tilt inside and one between. Labels have the prior of
a Chinese restaurant process. Communities compete within *scopes*, each with its own background.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint32, uint64
from scipy.special import betaln, gammaln, xlogy

from shoal.algorithms.jit import kernel
from shoal.auto.constants import C
from shoal.auto.frozen import CLASSES, PERIODS, Frozen
from shoal.auto.marks import Marks
from shoal.auto.model import Model, rates_of

TIES, CONTACTS, WEIGHT, EXPOSURE, PAIRS, SIZE, REPEATS = range(7)
"""The columns of a block of pairs: its ties, the sums of their two marks, the ties that activity
alone would give it, and its pairs.
A community also has its active nodes, and its ties' repeats."""


class Kind(NamedTuple):
    arcs: bool
    """Whether ties have a direction."""
    simple: bool = True
    """Whether a pair has one tie at most. Two communities can have any number."""
    habits: bool = True
    """Whether repeats keep parts apart that never meet."""


class Blocks:
    """A labelling of frozen nodes, with its sums. A node labelled -1 is left out, with its ties.

    Args:
        scopes: The scope of each label; by default all share one.
        share: These nodes' share of all activity.
    """

    def __init__(
        self,
        frozen: Frozen,
        labels: np.ndarray,
        kind: Kind,
        scopes: np.ndarray | None = None,
        share: float = 1.0,
    ) -> None:
        self.frozen, self.labels, self.kind, self.share = frozen, labels, kind, share
        self.scopes = np.zeros(labels.max(initial=0) + 1, int) if scopes is None else scopes
        count = len(self.scopes)
        self.inside, self.whole = np.zeros((2, count, REPEATS + 1))
        volumes, histograms = np.zeros((count, 3, PERIODS + 1)), np.zeros((2, CLASSES))
        room = np.zeros((2, PERIODS + 1))
        means = np.array(_mean_marks(frozen.entries))
        used = _add_up(
            *frozen, labels, kind.arcs, means, self.inside, self.whole, volumes, histograms, room
        )
        self.marks = Marks(histograms)
        self._usual = self.whole[:, EXPOSURE:SIZE] / np.maximum(self.whole[:, TIES, None], 1e-9)
        # Column 0 counts the nodes that have ties out and in, and the others count ties by period.
        self._out, self._in, own = volumes[:, :, :used].transpose(1, 0, 2)
        self.volumes = np.column_stack([self._out[:, 1:].sum(axis=1), self._in[:, 1:].sum(axis=1)])
        totals = summed(self._out + self._in, self.scopes) / (2 * share)
        scale = 1 / np.maximum(totals, 1e-9)
        lost = (summed(own, self.scopes) * scale)[:, 1:].sum(axis=1)
        ties = summed(self.whole[:, TIES], self.scopes)
        scale *= (ties / np.maximum(ties - lost, 1e-9))[:, None]
        scale[:, 0] = (1 if kind.arcs else 2) * (1 if kind.simple else 1e6)
        self._scale = scale[self.scopes]
        self.inside[:, EXPOSURE:SIZE] = _exposure((self._out * self._in - own) * self._scale)
        # A community that is sparser than chance gains nothing by that.
        self._expected = self.inside[:, EXPOSURE].copy()
        self.inside[:, EXPOSURE] = np.minimum(self._expected, self.inside[:, TIES])
        self._inside, self._whole = (
            summed(self.inside, self.scopes),
            summed(self.whole, self.scopes),
        )
        ends = [summed(each[:, 0], self.scopes) for each in (self._out, self._in, own)]
        self._whole[:, EXPOSURE] = ties
        self._whole[:, PAIRS] = (ends[0] * ends[1] / share - ends[2]) * scale[:, 0]

    def relabelled(self, labels: np.ndarray, scopes: np.ndarray | None = None) -> "Blocks":
        return Blocks(self.frozen, labels, self.kind, scopes, self.share)

    def joined(self, groups: np.ndarray) -> "Blocks":
        """The coarser labelling that puts each community in a group, within its scope."""
        scopes = np.zeros(groups.max(initial=0) + 1, int)
        scopes[groups] = self.scopes
        return self.relabelled(np.append(groups, -1).astype(np.int32)[self.labels], scopes)

    @property
    def sizes(self) -> np.ndarray:
        return self.inside[:, SIZE]

    def inside_shares(self) -> np.ndarray:
        return self.inside[:, TIES] / np.maximum(self.whole[:, TIES], 1e-9)

    def sound(self, largest: np.ndarray) -> np.ndarray:
        """Which communities may stand beside one of this size. Among many nodes, chance cuts off
        a few, and trees of some size, but it does not make their ties repeat."""
        ties, sizes = self.inside[:, TIES], self.sizes
        firm = (ties >= sizes) | (self.inside[:, REPEATS] >= C.habit * ties)
        return (ties > 0) & ((sizes * C.group >= largest) | (firm & (sizes >= C.group)))

    def mark_sums(self) -> tuple[np.ndarray, np.ndarray]:
        """The ties and their marks, inside and between, over all scopes."""
        inside = self._inside.sum(axis=0)[:EXPOSURE]
        return inside, self._whole.sum(axis=0)[:EXPOSURE] - inside

    def lifts(self) -> np.ndarray:
        return np.exp(self.marks.log_ratios(*self.mark_sums()))

    def model(self) -> Model:
        lifts = self.lifts()
        given = self.sizes, self.volumes, self.inside_shares(), self.scopes
        return Model(rates_of(*given, 1 / lifts.max()), lifts)

    def saved(self) -> np.ndarray:
        """For each scope, the nats saved over its being one community."""
        return self.saved_over(self.joined(self.scopes), self.scopes)

    def saved_over(self, coarse: "Blocks", groups: np.ndarray) -> np.ndarray:
        """For each community of `coarse = self.joined(groups)`, the nats saved by dividing it."""
        count = len(coarse.scopes)
        parts, scores = summed(self.inside, groups, count), _score(self.inside)
        habits = summed(_habits(self.inside, coarse.inside[groups]), groups, count)
        return coarse._saved(parts, summed(scores, groups, count), habits)

    def saved_apart(self, first: np.ndarray, second: np.ndarray, cuts: np.ndarray) -> np.ndarray:
        """For some pairs of communities, the nats saved by their being two and not one. `cuts` has
        the ties between them, and their marks."""
        across = self._out[first] * self._in[second] + self._in[first] * self._out[second]
        cut = np.zeros((len(cuts), REPEATS + 1))
        cut[:, :EXPOSURE], cut[:, EXPOSURE:SIZE] = cuts, _exposure(across * self._scale[first])
        cut[:, CONTACTS:EXPOSURE] -= cuts[:, TIES, None] * (
            self._usual[first] + self._usual[second]
        )
        a, b, scopes = self.inside[first], self.inside[second], self.scopes[first]
        inside, whole = self._inside[scopes], self._whole[scopes]
        both, expected = a + b + cut, self._expected[first] + self._expected[second]
        both[:, EXPOSURE] = np.minimum(expected + cut[:, EXPOSURE], both[:, TIES])
        pooled = self._pooled(np.stack([inside, inside - a - b + both]), whole)
        return _score(a) + _score(b) - _score(both) + pooled[0] - pooled[1]

    def naming_apart(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return -betaln(np.maximum(self.sizes[first], 1), np.maximum(self.sizes[second], 1))

    def naming(self, groups: np.ndarray, count: int) -> np.ndarray:
        """The nats that it takes to say how each group is divided."""
        sizes = np.maximum(summed(self.sizes, groups, count), 1)
        return gammaln(sizes) - summed(gammaln(np.maximum(self.sizes, 1)), groups, count)

    def _saved(self, parts: np.ndarray, scores: np.ndarray, habits: np.ndarray) -> np.ndarray:
        inside, whole = self._inside[self.scopes], self._whole[self.scopes]
        pooled = self._pooled(np.stack([inside - self.inside + parts, inside]), whole)
        apart = parts[:, TIES] == self.inside[:, TIES]
        return (
            scores - _score(self.inside) + pooled[0] - pooled[1] + apart * habits * self.kind.habits
        )

    def _pooled(self, inside: np.ndarray, whole: np.ndarray) -> np.ndarray:
        """The terms that a scope's communities share: the background, and the marks."""
        between = np.maximum(whole - inside, 0)
        marks = self.marks.gains(inside[..., :EXPOSURE], between[..., :EXPOSURE])
        return _fit(between) + marks.sum(axis=-1)


def summed(values: np.ndarray, groups: np.ndarray, count: int | None = None) -> np.ndarray:
    """The sum of the rows of each group."""
    count = int(groups.max(initial=0)) + 1 if count is None else count
    if values.ndim == 1:
        return np.bincount(groups, values, count).astype(float)
    width = values.shape[1]
    cells = (groups[:, None] * width + np.arange(width)).ravel()
    return np.bincount(cells, values.ravel(), count * width).reshape(count, width)


def _exposure(products: np.ndarray) -> np.ndarray:
    return np.column_stack([products[:, 1:].sum(axis=1), products[:, 0]])


def _fit(block: np.ndarray) -> np.ndarray:
    """The Bernoulli log-likelihood ratio of a block's own density, over that by activity alone."""
    ties, expected = block[..., TIES], np.maximum(block[..., EXPOSURE], 1e-9)
    pairs = np.maximum(block[..., PAIRS], np.maximum(ties, expected * C.slack))
    return xlogy(ties, ties / expected) + xlogy(pairs - ties, (pairs - ties) / (pairs - expected))


def _score(inside: np.ndarray) -> np.ndarray:
    """A community's own terms: its ties, the cost of its rate, and the prior of its size."""
    return _fit(inside) - np.log1p(inside[:, TIES]) / 2 + gammaln(np.maximum(inside[:, SIZE], 1))


def _habits(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    """What repeats say of parts that never meet each other: there, every one counts."""
    ties = np.maximum(parts[:, TIES], 1e-9)
    repeats = np.where(parts[:, REPEATS] >= C.habit * ties, parts[:, REPEATS], 0)
    return repeats * np.log(np.maximum(wholes[:, TIES] / ties, 1))


@kernel
def _mean_marks(entries: np.ndarray) -> tuple[float, float]:
    """The mean classes, in a sample if there are many entries."""
    contacts = weight = count = 0
    for at in range(0, len(entries), len(entries) // 4096 + 1):
        contacts, weight, count = (
            contacts + entries[at].contacts,
            weight + entries[at].weight,
            count + 1,
        )
    return contacts / max(count, 1), weight / max(count, 1)


@kernel
def _add_up(
    starts: np.ndarray,
    entries: np.ndarray,
    labels: np.ndarray,
    arcs: bool,
    means: np.ndarray,
    inside: np.ndarray,
    whole: np.ndarray,
    volumes: np.ndarray,
    histograms: np.ndarray,
    degrees: np.ndarray,
) -> int:
    """Sum each community's ties inside and in all, an entry being half a tie; and for each period
    its ties out, in, and their product at each node. Returns the number of periods in use.

    Marks are summed less each end's own mean, whose totals go in `whole` from EXPOSURE on."""
    used = 2
    for node, label in enumerate(labels):
        if label < 0:
            continue
        ties = contacts = weight = own_ties = own_contacts = own_weight = periods = repeats = 0
        for at in range(uint64(starts[node]), uint64(starts[node + 1])):
            entry = entries[at]
            theirs = labels[uint32(entry.other)] if entry.other >= 0 else len(inside)
            if theirs >= 0:
                same = theirs == label
                ties, contacts, weight = ties + 1, contacts + entry.contacts, weight + entry.weight
                own_ties, own_contacts = own_ties + same, own_contacts + same * entry.contacts
                own_weight += same * entry.weight
                repeats += same * entry.repeats
                degrees[entry.incoming, entry.period + 1] += 1
                degrees[entry.incoming, 0] = 1
                histograms[0, entry.contacts] += 0.5
                histograms[1, entry.weight] += 0.5
                periods = max(periods, entry.period + 2)
        inside[label, TIES] += own_ties / 2
        whole[label, TIES] += ties / 2
        for mark, (own, every) in enumerate(((own_contacts, contacts), (own_weight, weight))):
            usual = (every - ties * means[mark]) / (ties + C.shrinkage)
            inside[label, CONTACTS + mark] += own / 2 - own_ties * usual
            whole[label, CONTACTS + mark] += every / 2 - ties * usual
            whole[label, EXPOSURE + mark] += ties * usual / 2
        inside[label, REPEATS] += repeats / 2
        inside[label, SIZE] += ties > 0
        for period in range(periods):
            out = degrees[0, period] if arcs else degrees[0, period] / 2
            into = degrees[1, period] if arcs else out
            volumes[label, 0, period] += out
            volumes[label, 1, period] += into
            volumes[label, 2, period] += out * into
            degrees[0, period] = degrees[1, period] = 0
        used = max(used, periods)
    return used
