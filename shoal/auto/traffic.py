"""The ties as users see them: with their faded traffic."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shoal.auto.constants import C
from shoal.auto.shards import Shard
from shoal.state.method import Ties


class Listing(NamedTuple):
    horizon: float
    now: float | None
    """None if ties do not fade."""
    arcs: bool
    twice: bool = False
    """Whether a tie is listed at each of its ends, and not at its source alone."""
    snapshots: float | None = None
    """If given, a tie has its contacts over so many snapshots in place of its traffic."""


def listed(shard: Shard, slots: np.ndarray, listing: Listing) -> Ties:
    """The remembered ties of nodes that the shard owns."""
    arena = shard.arena
    owners, places = arena.positions(slots, listing.horizon)
    codes = arena.codes[places]
    if not listing.twice:
        kept = codes & 1 == 0 if listing.arcs else owners < codes >> 1
        owners, places, codes = owners[kept], places[kept], codes[kept]
    ages = (
        np.zeros(len(places))
        if listing.now is None
        else listing.now - arena.records["last"][places]
    )
    amounts = arena.records["contacts" if listing.snapshots else "traffic"][places]
    return Ties(
        owners, codes >> 1, amounts * np.exp(-2 / C.memory * ages) / (listing.snapshots or 1)
    )


def summed[T](shard: Shard, slots: np.ndarray, listing: Listing, work: Callable[[Ties], T]) -> T:
    return work(listed(shard, slots, listing))


def joined(parts: list[Ties]) -> Ties:
    """Some shards' ties, in the order that one would give."""
    if len(parts) == 1:
        return parts[0]
    columns = list(map(np.concatenate, zip(*parts, strict=True)))
    order = np.argsort(columns[0], kind="stable")
    return Ties(*(column[order] for column in columns))
