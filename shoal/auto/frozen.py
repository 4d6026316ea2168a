"""Some nodes' ties, copied out with their dates and marks. All inference reads this form."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, int32, uint32, uint64

from shoal.algorithms.approximate import log, log2, octave
from shoal.algorithms.hashing import GOLDEN
from shoal.algorithms.jit import inline, kernel, pick, prefetch
from shoal.algorithms.scratch import scratch
from shoal.auto.constants import C
from shoal.auto.replies import pair_up
from shoal.auto.rows import span_of

CLASSES = 16
"""A tie has two marks, each in this many classes: its contacts, and their mean weight."""
AGES = 16
"""Ages are binned by half octaves, for the date of a node's move."""
FAR = (2 ** ((np.arange(AGES) + 1) / 2) - 1).astype(np.float32)
MIDDLE = 2 ** ((np.arange(AGES) + 0.5) / 2) - 1
"""The age at the far end of each bin, and in its middle."""
RECENT_BIN = int(2 * math.log2(1 + C.recent)) - 1
"""The last bin that is wholly recent."""
PERIODS = 32
"""The memory is also cut in equal periods, within which activity counts as steady."""

ENTRY = np.dtype(
    [
        ("other", "i4"),  # A slot; in a review, a position, or -2 - label for an outsider.
        ("contacts", "u1"),
        ("weight", "u1"),
        ("incoming", "u1"),
        ("period", "u1"),  # Of the last contact, counting back.
        ("last", "u1"),  # The age bin of the last contact,
        ("earlier", "u1"),  # and that of the earlier ones.
        ("share", "u1"),  # How much of its evidence dates from the last contact, in 255ths.
        ("began", "u1"),  # The age bin of the first contact.
        ("repeats", "u1"),  # The contacts after the first, as many as fit.
        ("spare", "u1", (3,)),
    ]
)
PROFILE = np.dtype(
    [
        ("since", "f8"),  # When the node last moved. Its older ties say nothing of where it is.
        ("usual", "f4", (2,)),  # Its mean log weight, out and in, less everyone's.
        ("contacts", "f4", (2,)),  # Its remembered contacts, out and in.
        ("place", "i4"),  # Its position in the reviews under way.
        ("label", "i4"),  # Its community's number, or HUB.
    ]
)
HUB = -2
# Ties that began this many age bins ago have had time to repeat.
MATURE = 10
COHORTS = 32
# Up to this many, contacts are taken for a duration, whose log-likelihood ratio is linear.
KNEE = 5

# Ties are dated this many at a time, field by field, so that the arithmetic is in vectors.
WIDTH = 256
_READ = "age", "lag", "contacts", "traffic", "span", "usual", "level"
_WRITTEN = (
    "pair",
    "busy",
    "cohort",
    "weight",
    "period",
    "last",
    "earlier",
    "share",
    "began",
    "repeats",
)
BATCH = np.dtype([(name, "f4" if name in _READ else "i4", WIDTH) for name in _READ + _WRITTEN])


class Frozen(NamedTuple):
    """Node i has the entries from `starts[i]` to `starts[i + 1]`."""

    starts: np.ndarray
    entries: np.ndarray

    @property
    def n(self) -> int:
        return len(self.starts) - 1

    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(self.n, dtype=np.int32), np.diff(self.starts))

    def only(self, kept: np.ndarray) -> Frozen:
        """The entries in a mask."""
        found = Frozen(np.zeros_like(self.starts), np.empty(np.count_nonzero(kept) + 1, ENTRY))
        _keep(*self, kept, *found)
        return found._replace(entries=found.entries[:-1])


class Scale(NamedTuple):
    """How ties are read."""

    now: float
    horizon: float
    period: float
    arcs: bool
    moves: bool
    """Whether to leave out ties from before their partner moved."""
    fresh: float
    """The chance that a repeat after a full `rest` is a fresh draw, and so dates the tie anew."""
    step: float
    """The time between the last two snapshots, which is no pause."""
    rest: float
    centre: float
    spread: float
    """Of log weights, as in `Calibration`."""


def interleaved(parts: Sequence[Frozen], places: Sequence[np.ndarray]) -> Frozen:
    """The nodes of some parts as one, in which each part's have these places."""
    starts = np.zeros(sum(map(len, places)) + 1, np.int64)
    for part, own in zip(parts, places, strict=True):
        starts[1:][own] = np.diff(part.starts)
    whole = Frozen(starts.cumsum(), scratch(int(starts.sum()), ENTRY))
    for part, own in zip(parts, places, strict=True):
        _copy_rows(*part, own, *whole)
    return whole


@kernel
def _keep(
    starts: np.ndarray, entries: np.ndarray, kept: np.ndarray, ends: np.ndarray, copies: np.ndarray
) -> None:
    size = uint64(0)
    for node in range(len(starts) - 1):
        for at in range(uint64(starts[node]), uint64(starts[node + 1])):
            copies[size] = entries[at]
            size += uint64(kept[at])
        ends[node + 1] = size


@kernel
def _copy_rows(
    starts: np.ndarray, entries: np.ndarray, places: np.ndarray, to: np.ndarray, copies: np.ndarray
) -> None:
    for node, place in enumerate(places):
        shift = uint64(to[place] - starts[node])
        for at in range(uint64(starts[node]), uint64(starts[node + 1])):
            copies[at + shift] = entries[at]


def age_bins(ages: np.ndarray) -> np.ndarray:
    return np.minimum((2 * np.log2(1 + ages)).astype(int), AGES - 1)


@inline
def age_bin(age: float) -> int32:
    return min(int32(float32(2) * log2(float32(1) + float32(age))), int32(AGES - 1))


@inline
def log_weight(traffic: float32, contacts: float32) -> float32:
    return log(traffic / contacts)


@inline
def repeat_level(contacts: float32) -> float32:
    """Contacts on the scale of classes: linear at first, as for durations, then logarithmic."""
    knee, one = float32(KNEE), float32(1)
    return float32(2) * (min(contacts, knee) - one + log2(max(contacts / knee, one)))


@inline
def _class(level: float32) -> int32:
    return int32(min(max(level, float32(0)), float32(CLASSES - 1)))


@inline
def began_at(age: float32, lag: float32, contacts: float32) -> float32:
    """About how long ago a tie's first contact was."""
    return age + lag * max(float32(2) - float32(2) / contacts, float32(1))


@inline
def usual_weight(own: Any, other: Any, incoming: int, arcs: bool) -> Any:
    """What the profiles of a tie's ends foretell of its log weight."""
    return own.usual[incoming] + other.usual[incoming ^ arcs]


@inline
def busyness(tie: Any, own: Any, other: Any, incoming: int, arcs: bool) -> int32:
    """The octave of the product of both ends' other contacts."""
    mine = max(own.contacts[incoming] - tie.contacts, float32(0)) + float32(1)
    theirs = max(other.contacts[incoming ^ arcs] - tie.contacts, float32(0)) + float32(1)
    return min(octave(mine * theirs), int32(COHORTS - 1))


@kernel
def pool_periods(entries: np.ndarray, least: float, counts: np.ndarray) -> None:
    """Join neighbouring periods until each has the `least` entries: a burst is no period."""
    for entry in entries:
        counts[entry.period] += 1
    period = held = 0
    for fine in range(PERIODS):
        if held and max(held, counts[fine]) >= least:
            period, held = period + 1, 0
        held, counts[fine] = held + counts[fine], period
    for entry in entries:
        entry.period = counts[entry.period]


@inline
def _date(batch: Any, count: int, scale: Scale, usual: np.ndarray, entries: np.ndarray) -> None:
    """Write the dates and marks of a batch of ties to their entries."""
    per_period, per_rest = float32(1 / scale.period), float32(1 / scale.rest)
    centre, per_class, one = float32(scale.centre), float32(3 / scale.spread), float32(1)
    step, fresh = float32(1.5 * scale.step), float32(255 * scale.fresh)
    for at in range(min(count + 15 & -16, WIDTH)):
        age, lag, contacts, span = batch.age[at], batch.lag[at], batch.contacts[at], batch.span[at]
        began, pause = began_at(age, lag, contacts), (lag + lag) / contacts - step
        batch.period[at] = int32(min(age * per_period, float32(PERIODS - 1)))
        batch.last[at], batch.earlier[at] = age_bin(age), age_bin(age + lag)
        batch.began[at], batch.cohort[at] = age_bin(began), age_bin(min(began, span))
        batch.repeats[at] = int32(min(contacts - float32(0.5), float32(255)))
        batch.share[at] = int32(fresh * min(max(pause * per_rest, float32(0)), one))
        # Marks are rounded up or down at random, alike at both ends, so that means are right.
        dither = uint32(uint32(batch.pair[at]) * GOLDEN)
        dither = uint32((dither ^ dither >> uint32(15)) * GOLDEN)
        level = log_weight(batch.traffic[at], contacts) - batch.usual[at] - centre
        level = level * per_class + float32(int32(dither >> uint32(8) & uint32(4095))) / float32(
            4096
        )
        batch.weight[at] = _class(level + float32(CLASSES // 2))
        # Only the contacts within the span count.
        later = min(
            max(span - age - step / float32(3), float32(1e-20)) / max(began - age, float32(1e-20)),
            one,
        )
        level = repeat_level(one + (contacts - one) * later) + float32(CLASSES // 3)
        batch.level[at] = level + float32(int32(dither >> uint32(20))) / float32(4096)
    for at in range(count):
        entry = entries[at]
        repeats = usual[0, uint32(min(batch.cohort[at], MATURE))] * usual[1, uint32(batch.busy[at])]
        entry.contacts, entry.weight = _class(batch.level[at] - repeats), batch.weight[at]
        entry.period, entry.last, entry.earlier = (
            batch.period[at],
            batch.last[at],
            batch.earlier[at],
        )
        entry.share, entry.began, entry.repeats = (
            batch.share[at],
            batch.began[at],
            batch.repeats[at],
        )


@kernel
def freeze(
    nodes: np.ndarray,
    floors: np.ndarray,
    rows: np.ndarray,
    codes: np.ndarray,
    ties: np.ndarray,
    profiles: np.ndarray,
    scale: Scale,
    usual: np.ndarray,
    offset: int,
    placed: int,
    room: np.ndarray,
    cells: np.ndarray,
    ends: np.ndarray,
    entries: np.ndarray,
) -> None:
    """Write each node's ties with a contact since its floor, but for those to hubs, and to nodes
    that have moved since. A review of so many `placed` nodes numbers partners by their place, less
    `offset`, which is negative otherwise. `usual` is as in `Calibration`."""
    size, held, batch = uint64(0), uint64(0), room[0]
    for place, node in enumerate(nodes):
        own, row, floor = profiles[node], rows[node], floors[place]
        soon = rows[nodes[min(place + 2, len(nodes) - 1)]]
        prefetch(rows, nodes[min(place + 6, len(nodes) - 1)])
        prefetch(profiles, nodes[min(place + 6, len(nodes) - 1)])
        for line in range(0, min(soon.length, 96), 3):
            prefetch(ties, soon.start + line)
        for line in range(0, min(soon.length + 15, 96), 16):
            prefetch(codes, soon.start + line)
        stop = size
        for at in span_of(row):  # First their places alone, so that the partners can be fetched.
            entries[stop].other = np.int64(at) - row.start
            stop += uint64(ties[at].last >= floor)
        if 0 < row.incoming < row.length:
            stop = size + uint64(pair_up(node, row, codes, ties, entries[size:stop], cells))
        for found in range(size, stop):
            prefetch(profiles, codes[uint64(row.start + entries[found].other)] >> 1)
        for found in range(size, stop):
            at = uint64(row.start + entries[found].other)
            tie, partner, incoming = ties[at], uint32(codes[at] >> 1), uint32(codes[at] & 1)
            other, entry = profiles[partner], entries[size]
            start = max(floor, other.since * scale.moves)
            entry.other, entry.incoming = partner, incoming
            if offset >= 0:
                inside = uint32(other.place - offset) < uint32(placed)
                entry.other = pick(inside, int32(other.place - offset), int32(-2 - other.label))
            batch.age[held], batch.lag[held] = scale.now - tie.last, tie.lag
            batch.contacts[held], batch.traffic[held] = tie.contacts, tie.traffic
            batch.span[held] = pick(start > scale.horizon, scale.now - start, 1e9)
            batch.busy[held] = busy = busyness(tie, own, other, incoming, scale.arcs)
            batch.usual[held] = (
                usual_weight(own, other, incoming, scale.arcs) + usual[2, uint32(busy)]
            )
            batch.pair[held] = (2 * node + 1) * (2 * np.int64(partner) + 1)
            kept = uint64((tie.last >= start) & (other.label != HUB))
            size, held = size + kept, held + kept
            if held == WIDTH:
                _date(batch, WIDTH, scale, usual, entries[size - held :])
                held = uint64(0)
        ends[place] = size
    _date(batch, np.int64(held), scale, usual, entries[size - held :])
