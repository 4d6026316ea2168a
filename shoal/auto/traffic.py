"""The ties as users see them: with their faded traffic."""

import math
from collections.abc import Callable
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from shoal.algorithms.jit import kernel
from shoal.algorithms.threads import each
from shoal.auto.rows import span_of
from shoal.auto.shards import Shard
from shoal.state.method import Ties


class Listing(NamedTuple):
    horizon: float
    now: float
    fading: float
    """In a round, on the log scale."""
    arcs: bool
    twice: bool = False
    """Whether a tie is listed at each of its ends, and not at its source alone."""
    snapshots: float = 0.0
    """If not 0, a tie has its contacts over so many snapshots in place of its traffic."""


def listed(shard: Shard, slots: np.ndarray, listing: Listing) -> Ties:
    """The remembered ties of nodes that the shard owns."""
    size = int(shard.arena.rows["length"][slots].sum()) + 1
    found = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size)
    count = _list(slots, *shard.arena.arrays, listing, *found)
    return Ties(*(column[:count] for column in found))


def summed[T](shard: Shard, slots: np.ndarray, listing: Listing, work: Callable[[Ties], T]) -> T:
    """The sum of some work over two halves of the nodes, so that threads cannot change it."""
    halves = np.array_split(slots, 2)
    return reduce(
        add, each(lambda half: work(listed(shard, half, listing)), halves, 4 * len(slots))
    )


def joined(parts: list[Ties]) -> Ties:
    """Some shards' ties, in the order that one would give."""
    if len(parts) == 1:
        return parts[0]
    columns = list(map(np.concatenate, zip(*parts, strict=True)))
    order = np.argsort(columns[0], kind="stable")
    return Ties(*(column[order] for column in columns))


@kernel
def _list(
    slots: np.ndarray,
    rows: np.ndarray,
    codes: np.ndarray,
    ties: np.ndarray,
    listing: Listing,
    sources: np.ndarray,
    targets: np.ndarray,
    amounts: np.ndarray,
) -> int:
    """Write the ties, and count them."""
    count = 0
    for slot in slots:
        for at in span_of(rows[slot]):
            tie, code = ties[at], codes[at]
            first = code & 1 == 0 if listing.arcs else slot < code >> 1
            if tie.last >= listing.horizon and (first or listing.twice):
                amount = tie.contacts / listing.snapshots if listing.snapshots else tie.traffic
                sources[count], targets[count] = slot, code >> 1
                amounts[count] = amount * math.exp(listing.fading * (tie.last - listing.now))
                count += 1
    return count
