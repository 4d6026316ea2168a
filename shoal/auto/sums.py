"""All that the objective needs of a labelling: the ties between each two communities, and each
one's activity. The ties are read once, and any coarser labelling is summed from that."""

from typing import NamedTuple

import numpy as np
from numpy import uint32, uint64

from shoal.algorithms.arrays import by_label
from shoal.algorithms.jit import inline, kernel, prefetch
from shoal.auto.constants import C
from shoal.auto.frozen import CLASSES, Frozen
from shoal.auto.marks import Marks

TIES, CONTACTS, WEIGHT, REPEATS = range(4)
"""The columns of a link: its ties, the sums of their two marks, and their repeats."""
OUT, IN, OWN = range(3)
"""A community's activity: its members' ties out, in, and the product of the two at each member."""
# The pools of marks are counted in a sample of about this many entries.
SAMPLE = 1 << 15
# A row is fetched this many nodes before its turn.
AHEAD = 8


class Survey:
    """What frozen ties say before anyone has a label."""

    def __init__(self, frozen: Frozen, trust: float) -> None:
        self.frozen, histograms = frozen, np.zeros((2, CLASSES))
        self.usual = np.zeros((frozen.n + 1, 2), np.float32)
        """Each node's mean marks, less everyone's; and zeros for outsiders."""
        self.periods, self.outsiders = _survey(*frozen, histograms, self.usual)
        self.marks = Marks(histograms, trust)


class Sums(NamedTuple):
    """Community k has the links from `starts[k]` to `starts[k + 1]`, that to itself among them.
    A tie counts half at each end, and its marks are less both ends' usual."""

    starts: np.ndarray
    others: np.ndarray
    """A community; or past those, 1 + an outsider's label."""
    links: np.ndarray
    activity: np.ndarray
    """By community, way and period. Period 0 counts the nodes that have any such ties."""
    sizes: np.ndarray
    """The members that have ties."""


def sums_of(survey: Survey, labels: np.ndarray, count: int, arcs: bool, apart: bool) -> Sums:
    """A node labelled -1 is left out, with its ties. Outsiders count as one, unless `apart`."""
    frozen, width = survey.frozen, count + 1 + survey.outsiders * apart
    sums = _room(count, min(len(frozen.entries), count * width), survey.periods + 1)
    # What an entry's `other` stands for, be it a position or counted back from the end.
    named = np.minimum(np.arange(count + survey.outsiders, count - 1, -1), width - 1)
    named = np.concatenate([labels, named], dtype=np.int32, casting="unsafe")
    room = np.zeros((width, 4)), np.zeros((2, survey.periods + 1))
    _add_up(
        *frozen, named, *by_label(named[: frozen.n], count, AHEAD), survey.usual, arcs, *room, *sums
    )
    return sums


def joined_sums(sums: Sums, groups: np.ndarray, count: int) -> Sums:
    """The sums once each community is put in one of so many groups. Outsiders become one."""
    joined = _room(count, min(sums.starts[-1], count * (count + 1)), sums.activity.shape[2])
    groups = groups.astype(np.int32, copy=False)
    _join(*sums, groups, *by_label(groups, count), np.zeros((count + 1, 4)), *joined)
    return joined


def _room(count: int, links: int, periods: int) -> Sums:
    edges = np.zeros(count + 1, np.int64), np.empty(links + 1, np.int32), np.empty((links, 4))
    return Sums(*edges, np.zeros((count, 3, periods)), np.zeros(count))


@kernel
def _survey(
    starts: np.ndarray, entries: np.ndarray, histograms: np.ndarray, usual: np.ndarray
) -> tuple[int, int]:
    """Returns the numbers of periods, and of labels that outsiders may have."""
    stride, count, contacts, weight = len(entries) // SAMPLE + 1, 0, 0, 0
    for at in range(0, len(entries), stride):
        entry = entries[at]
        histograms[0, entry.contacts] += stride / 2
        histograms[1, entry.weight] += stride / 2
        count, contacts, weight = count + 1, contacts + entry.contacts, weight + entry.weight
    means, period, lowest = (contacts / max(count, 1), weight / max(count, 1)), 0, -1
    for node in range(len(starts) - 1):
        count, contacts, weight = starts[node + 1] - starts[node], 0, 0
        for at in range(uint64(starts[node]), uint64(starts[node + 1])):
            entry = entries[at]
            contacts, weight = contacts + entry.contacts, weight + entry.weight
            period, lowest = max(period, entry.period), min(lowest, entry.other)
        usual[node, 0] = (contacts - count * means[0]) / (count + C.shrinkage)
        usual[node, 1] = (weight - count * means[1]) / (count + C.shrinkage)
    return period + 1, -1 - lowest


@inline
def _close(tallies: np.ndarray, others: np.ndarray, links: np.ndarray, span: range) -> None:
    """Move a community's tallies to its links."""
    for link in span:
        for column in range(4):
            links[link, column], tallies[others[link], column] = tallies[others[link], column], 0


@kernel
def _add_up(
    starts: np.ndarray,
    entries: np.ndarray,
    labels: np.ndarray,
    items: np.ndarray,
    firsts: np.ndarray,
    usual: np.ndarray,
    arcs: bool,
    tallies: np.ndarray,
    degrees: np.ndarray,
    bounds: np.ndarray,
    others: np.ndarray,
    links: np.ndarray,
    activity: np.ndarray,
    sizes: np.ndarray,
) -> None:
    found, n = uint64(0), len(starts) - 1
    for label in range(len(sizes)):
        for item in range(firsts[label], firsts[label + 1]):
            node, soon = items[item], items[item + AHEAD // 2]
            prefetch(starts, items[item + AHEAD])
            for line in range(starts[soon], min(starts[soon + 1], starts[soon] + 32), 4):
                prefetch(entries, line)
            contacts, weight = usual[node, 0], usual[node, 1]
            for at in range(uint64(starts[node]), uint64(starts[node + 1])):
                entry = entries[at]
                theirs = labels[entry.other]
                if theirs >= 0:
                    tally, partner = (
                        tallies[uint32(theirs)],
                        usual[min(int(uint32(entry.other)), n)],
                    )
                    others[found] = theirs
                    found += uint64(tally[TIES] == 0)
                    tally[TIES] += 0.5
                    tally[CONTACTS] += 0.5 * (entry.contacts - np.float64(contacts + partner[0]))
                    tally[WEIGHT] += 0.5 * (entry.weight - np.float64(weight + partner[1]))
                    tally[REPEATS] += 0.5 * entry.repeats
                    degrees[entry.incoming, entry.period + 1] += 1
            for period in range(degrees.shape[1] - 1, -1, -1):
                out, into = degrees[0, period], degrees[1, period]
                degrees[0, period] = degrees[1, period] = 0
                if period:
                    degrees[0, 0] = min(degrees[0, 0] + out, 1)
                    degrees[1, 0] = min(degrees[1, 0] + into, 1)
                else:
                    sizes[label] += out + into > 0
                if not arcs:
                    out = into = out / 2 if period else out
                activity[label, OUT, period] += out
                activity[label, IN, period] += into
                activity[label, OWN, period] += out * into
        bounds[label + 1] = np.int64(found)
        _close(tallies, others, links, range(bounds[label], bounds[label + 1]))


@kernel(brief=True)
def _join(
    starts: np.ndarray,
    others: np.ndarray,
    links: np.ndarray,
    activity: np.ndarray,
    sizes: np.ndarray,
    groups: np.ndarray,
    items: np.ndarray,
    firsts: np.ndarray,
    tallies: np.ndarray,
    new_starts: np.ndarray,
    new_others: np.ndarray,
    new_links: np.ndarray,
    new_activity: np.ndarray,
    new_sizes: np.ndarray,
) -> None:
    found, count = 0, len(new_sizes)
    for group in range(count):
        for part in items[firsts[group] : firsts[group + 1]]:
            for link in range(starts[part], starts[part + 1]):
                theirs = groups[others[link]] if others[link] < len(groups) else count
                new_others[found], found = theirs, found + (tallies[theirs, TIES] == 0)
                for column in range(4):
                    tallies[theirs, column] += links[link, column]
            for way in range(3):
                for period in range(activity.shape[2]):
                    new_activity[group, way, period] += activity[part, way, period]
            new_sizes[group] += sizes[part]
        new_starts[group + 1] = found
        _close(tallies, new_others, new_links, range(new_starts[group], found))
