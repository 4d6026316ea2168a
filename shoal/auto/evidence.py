"""What a node's ties say, by age, for each of the communities that it may be in."""

from typing import Any

import numpy as np
from numpy import float32, int32, uint32, uint64

from shoal.algorithms.approximate import log
from shoal.algorithms.jit import inline, pick
from shoal.auto.frozen import AGES, FAR
from shoal.auto.model import Chain

CANDIDATES = 4
"""A node's community, that with the most support in all, and the two with the most of late."""
SUPPORT, TIES, KIN = range(0, 3 * (CANDIDATES + 1), CANDIDATES + 1)
"""Columns of the table, each for the candidates and then for all others: the nats of the ties to
it, their number, and the number of those to its kin."""
OUT, IN, PLAIN, BREAK, COLUMNS = range(KIN + CANDIDATES + 1, KIN + CANDIDATES + 6)
"""The other columns: all ties, their nats for a node of no community, and for broken habits."""
NEVER = float32(1e30)
# A tie says more of a habit kept or broken for each age bin that it spans, up to this many.
MOST_BREAKS = 4

# Ties are weighed this many at a time, field by field, so that the arithmetic is in vectors.
WIDTH = 256
BATCH = np.dtype(
    [(name, "f4", WIDTH) for name in ("sure", "share", "factor", "support", "plain")]
    + [(name, "i4", WIDTH) for name in ("place", "family")]
    + [("parents", "i4", CANDIDATES)]
)


@inline
def shortlist(
    entries: np.ndarray,
    span: range,
    beliefs: np.ndarray,
    rates: np.ndarray,
    log_lifts: np.ndarray,
    tallies: np.ndarray,
    heard: np.ndarray,
    names: np.ndarray,
) -> float:
    """Name the candidates after the node's own in `names[0]`; -1 for none. Returns the largest
    share of the ties that one community has."""
    count, every, largest = uint64(0), float32(1e-9), float32(0)
    for at in span:
        entry = entries[at]
        other = beliefs[uint32(entry.other)]
        label, sure = uint32(max(other.label, 0)), other.sure * float32(other.label >= 0)
        tally, heard[count] = tallies[label], label
        count += uint64((tally[2] == 0) & (sure > 0))
        support = sure * (log(rates[label].ratio) + log_lifts[entry.contacts, entry.weight])
        tally[0] += support
        tally[1] += support / (float32(3) + FAR[entry.last] + FAR[entry.earlier])
        tally[2] += sure
        every += sure
    for label in heard[:count]:
        tally = tallies[label]
        largest = max(largest, tally[2])
        tally[2] = pick((label != names[0]) & (rates[label].prior > 0), float32(0), NEVER)
    for place in range(1, CANDIDATES):
        best, most = int32(-1), -NEVER / 2
        for label in heard[:count]:
            support = tallies[label, min(place - 1, 1)] - tallies[label, 2]
            best, most = pick(support > most, int32(label), best), max(most, support)
        names[place] = best
        if best >= 0:
            tallies[best, 2] = NEVER
    for label in heard[:count]:
        tallies[label, 0] = tallies[label, 1] = tallies[label, 2] = 0
    return float(largest / every)


@inline
def _weigh(batch: Any, count: int, names: np.ndarray) -> None:
    """From each partner's belief and community: how far the tie counts, its nats for that
    community and for none, and the first candidate that is that community, or is of its family."""
    one, a, b, c, d = float32(1), names[0], names[1], names[2], names[3]
    p, q, r, s = batch.parents[0], batch.parents[1], batch.parents[2], batch.parents[3]
    for at in range(min(count + 15 & -16, WIDTH)):
        share, factor, label, parent = (
            batch.share[at],
            batch.factor[at],
            batch.place[at],
            batch.family[at],
        )
        sure = min(max(batch.sure[at] - share, float32(0)) / max(one - share, float32(1e-6)), one)
        mean = one + share * (factor - one)
        unknown = (one - sure) * mean
        batch.sure[at], batch.support[at] = sure, log((sure * factor + unknown) / (sure + unknown))
        batch.plain[at] = -log(one - sure + sure / mean) - sure * batch.plain[at]
        batch.place[at] = (label != a) * (
            1 + (label != b) * (1 + (label != c) * (1 + (label != d)))
        )
        batch.family[at] = (parent != p) * (
            1 + (parent != q) * (1 + (parent != r) * (1 + (parent != s)))
        )


@inline
def _add(row: np.ndarray, batch: Any, at: int, incoming: int, part: float32, lane: int) -> None:
    sure, place = batch.sure[at] * part, uint32(batch.place[at])
    row[uint32(OUT + incoming), lane] += sure
    row[PLAIN, lane] += batch.plain[at] * part
    row[uint32(SUPPORT + place), lane] += batch.support[at] * part
    row[uint32(TIES + place), lane] += sure
    row[uint32(KIN + batch.family[at]), lane] += sure


@inline
def tabulate(
    entries: np.ndarray,
    beliefs: np.ndarray,
    rates: np.ndarray,
    lifts: np.ndarray,
    chain: Chain,
    after: np.ndarray,
    names: np.ndarray,
    batch: Any,
    table: np.ndarray,
    lane: int,
) -> None:
    """Add one node's entries to its lane of a table by age and column."""
    one, standing, breaking = float32(1), float32(chain.standing), float32(chain.breaking)
    for place in range(CANDIDATES):
        batch.parents[place] = rates[names[place]].parent if names[place] >= 0 else -1
    # Edges that end as a node falls silent say nothing of where it is.
    latest = AGES
    for at in range(len(entries) if chain.ending else 0):
        latest = min(latest, entries[at].last)
    for first in range(0, len(entries), WIDTH):
        some = entries[first : first + WIDTH]
        for at, entry in enumerate(some):
            other = beliefs[uint32(entry.other)]
            theirs = rates[uint32(max(other.label, 0))]
            batch.sure[at], batch.share[at] = other.sure * float32(other.label >= 0), theirs.share
            batch.factor[at] = theirs.ratio * lifts[entry.contacts, entry.weight]
            batch.plain[at] = theirs.penalty[entry.incoming]
            batch.place[at], batch.family[at] = max(other.label, 0), theirs.parent
        _weigh(batch, len(some), names)
        for at, entry in enumerate(some):
            if not chain.hazard:
                _add(table[0], batch, at, entry.incoming, one, lane)
                continue
            late = standing or float32(entry.share) * float32(1 / 255)
            last, earlier = table[entry.last * (not standing)], table[entry.earlier]
            _add(last, batch, at, entry.incoming, late, lane)
            _add(earlier, batch, at, entry.incoming, one - late, lane)
            habit = breaking * float32(min(entry.began - entry.last + 1, MOST_BREAKS))
            table[entry.last, BREAK, lane] -= habit
            table[entry.began, BREAK, lane] += habit + habit
            # That an edge went on, and that it then ended, are later news than the edge.
            sure, column = batch.sure[at], uint32(SUPPORT + batch.place[at])
            kept = sure * (one - late) * float32(chain.keeping)
            ended = sure * float32(chain.ending) * float32((entry.last > latest) & (not standing))
            last[column, lane] += kept
            earlier[column, lane] -= kept + ended
            table[uint32(after[entry.last]), column, lane] += ended
            last[OUT, lane] += kept * float32(1e-6)  # So that these bins do not count as empty.
            table[uint32(after[entry.last]), OUT, lane] -= ended * float32(1e-6)
            earlier[OUT, lane] = max(earlier[OUT, lane], ended * float32(-1e-6))
    for place in range(CANDIDATES - 1, -1, -1):  # The first of a family has all its ties.
        if names[place] >= 0 and rates[names[place]].kin:
            first = 0
            while batch.parents[first] != batch.parents[place]:
                first += 1
            for row in table:
                row[KIN + place, lane] = row[KIN + first, lane] - row[TIES + place, lane]
