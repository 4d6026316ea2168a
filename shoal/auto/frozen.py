"""Some nodes' ties, copied out with their dates and marks. All inference reads this form."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, uint32, uint64

from shoal.algorithms.approximate import log2
from shoal.algorithms.jit import inline, kernel, pick, prefetch
from shoal.auto.constants import C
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
GOLDEN = uint64(0x9E3779B97F4A7C15)
# Ties that began this many age bins ago have had time to repeat.
MATURE = 10
COHORTS = 32
# Up to this many, contacts are taken for a duration, whose log-likelihood ratio is linear.
KNEE = 5


class Frozen(NamedTuple):
    """Node i has the entries from `starts[i]` to `starts[i + 1]`."""

    starts: np.ndarray
    entries: np.ndarray

    @property
    def n(self) -> int:
        return len(self.starts) - 1

    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(self.n, dtype=np.int32), np.diff(self.starts))

    def only(self, kept: np.ndarray) -> "Frozen":
        """The entries in a mask."""
        return Frozen(np.append(0, kept.cumsum()).take(self.starts), self.entries.compress(kept))


class Scale(NamedTuple):
    """How ties are read."""

    now: float
    horizon: float
    period: float
    arcs: bool
    moves: bool
    """Whether to leave out ties from before their partner moved."""
    marks: bool
    """Whether marks are wanted. They take half of the time."""
    fresh: float
    """The chance that a repeat after a full `rest` is a fresh draw, and so dates the tie anew."""
    step: float
    """The time between the last two snapshots, which is no pause."""
    rest: float
    centre: float
    spread: float
    """Of log weights, as in `Calibration`."""


def age_bins(ages: np.ndarray) -> np.ndarray:
    return np.minimum((2 * np.log2(1 + ages)).astype(int), AGES - 1)


@inline
def age_bin(age: float) -> int:
    return min(int(float32(2) * log2(float32(1) + float32(age))), AGES - 1)


@inline
def log_weight(tie: Any) -> Any:
    return float32(0) if tie.traffic == tie.contacts else math.log(tie.traffic / tie.contacts)


@inline
def repeat_level(contacts: float32) -> float32:
    """Contacts on the scale of classes: linear at first, as for durations, then logarithmic."""
    knee = float32(KNEE)
    return float32(2) * pick(contacts < knee, contacts - 1, knee - 1 + log2(contacts / knee))


@inline
def _class(level: float32, dither: np.uint64) -> int:
    level += float32(np.int32(dither & uint64(0xFFFF))) * float32(2**-16)
    return int(min(max(level, float32(0)), float32(CLASSES - 1)))


@inline
def began_at(tie: Any, age: float32) -> float32:
    """About how long ago a tie's first contact was."""
    return age + tie.lag * max(float32(2) - float32(2) / tie.contacts, float32(1))


@inline
def busyness(tie: Any, own: Any, other: Any, incoming: int, arcs: bool) -> int:
    """The octave of the product of both ends' other contacts."""
    mine = max(own.contacts[incoming] - tie.contacts, float32(0)) + float32(1)
    theirs = max(other.contacts[incoming ^ arcs] - tie.contacts, float32(0)) + float32(1)
    return min(int(log2(mine * theirs)), COHORTS - 1)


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


@kernel
def freeze(
    nodes: np.ndarray,
    floors: np.ndarray,
    rows: np.ndarray,
    codes: np.ndarray,
    ties: np.ndarray,
    profiles: np.ndarray,
    scale: Scale,
    repeats: np.ndarray,
    offset: int,
    starts: np.ndarray,
    entries: np.ndarray,
) -> None:
    """Write each node's ties with a contact since its floor, but for those to hubs, and to nodes
    that have moved since. A review numbers partners by their place, less `offset`; for anyone else
    `offset` is negative. `repeats` has the two factors of a tie's usual repeats."""
    size, starts[0], one = uint64(0), 0, float32(1)
    per_period, per_rest = float32(1 / scale.period), float32(1 / scale.rest)
    centre, per_class = float32(scale.centre), float32(3 / scale.spread)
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
        for found in range(size, stop):
            prefetch(profiles, codes[uint64(row.start + entries[found].other)] >> 1)
        for found in range(size, stop):
            at = uint64(row.start + entries[found].other)
            tie, partner, incoming = ties[at], uint32(codes[at] >> 1), uint32(codes[at] & 1)
            other, entry = profiles[partner], entries[size]
            start = max(floor, other.since * scale.moves)
            size += uint64((tie.last >= start) & (other.label != HUB))
            entry.other, entry.incoming = partner, incoming
            if offset >= 0:
                inside = uint32(other.place - offset) < uint32(len(nodes))
                entry.other = pick(
                    inside, np.int32(other.place - offset), np.int32(-2 - other.label)
                )
            age, contacts = float32(scale.now - tie.last), tie.contacts
            began, span = began_at(tie, age), float32(scale.now - start)
            entry.period = min(int(age * per_period), PERIODS - 1)
            entry.last = age_bin(age)
            entry.began, entry.repeats = age_bin(began), min(contacts - one / 2, float32(255))
            if not scale.marks:
                entry.earlier, entry.share = entry.last, 0
                entry.contacts, entry.weight = CLASSES // 3, CLASSES // 2
                continue
            entry.earlier = age_bin(age + tie.lag)
            pause = (tie.lag + tie.lag) / contacts - float32(1.5 * scale.step)
            entry.share = float32(255 * scale.fresh) * min(max(pause * per_rest, float32(0)), one)
            cohort = entry.began
            if start > scale.horizon and began > span >= age:  # Only its later contacts count.
                contacts, cohort = (
                    one + (contacts - one) * (span - age) / (began - age),
                    age_bin(span),
                )
            busy = busyness(tie, own, other, incoming, scale.arcs)
            level = repeat_level(contacts) - repeats[0, min(cohort, MATURE)] * repeats[1, busy]
            # Marks are rounded up or down at random, alike at both ends, so that means are right.
            dither = (uint64(node) + uint64(1)) * (uint64(partner) + uint64(1)) * GOLDEN
            dither = (dither ^ dither >> uint64(29)) * GOLDEN
            entry.contacts = _class(level + float32(CLASSES // 3), dither >> uint64(48))
            level = log_weight(tie) - (own.usual[incoming] + other.usual[incoming ^ scale.arcs])
            entry.weight = _class(
                (level - centre) * per_class + float32(CLASSES // 2), dither >> uint64(32)
            )
        starts[place + 1] = size
