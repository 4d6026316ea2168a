"""Which shard owns a node."""

import numpy as np
from numpy import uint32, uint64

from shoal.algorithms.arrays import by_label
from shoal.algorithms.hashing import GOLDEN
from shoal.algorithms.jit import inline, kernel
from shoal.algorithms.scratch import scratch


@inline
def owner(slot: int, shards: int) -> uint64:
    """By a Fibonacci hash, which deals any run of slots evenly, and every second slot too."""
    return uint64(uint32(uint32(slot) * GOLDEN)) * uint64(shards) >> uint64(32)


def by_owner(slots: np.ndarray, shards: int) -> list[np.ndarray]:
    """For each shard, the positions of its slots among these, in order."""
    owners = np.empty(len(slots), np.int32)
    _owners(np.ascontiguousarray(slots, np.int32), shards, owners)
    places, firsts = by_label(owners, shards)
    return np.split(places, firsts[1:-1])


def by_ends(source: np.ndarray, target: np.ndarray, shards: int) -> list[np.ndarray]:
    """For each shard, the rows in which it owns an end, in order. One with a -1 goes nowhere."""
    rows, ends = scratch(2 * len(source) + 1, np.int32), np.zeros(shards + 2, np.int64)
    _route(source, target, ends, rows)
    return np.split(rows, ends[:shards])[:-1]


@kernel
def _owners(slots: np.ndarray, shards: int, owners: np.ndarray) -> None:
    for place in range(len(slots)):
        owners[place] = owner(slots[place], shards)


@inline
def _destinations(a: int, b: int, shards: int) -> tuple[uint64, uint64]:
    """The owners of both ends, with `shards` for none."""
    first, second, void = owner(a, shards), owner(b, shards), min(a, b) < 0
    return uint64(shards) if void else first, uint64(shards) if void | (first == second) else second


@kernel
def _route(source: np.ndarray, target: np.ndarray, ends: np.ndarray, rows: np.ndarray) -> None:
    shards = len(ends) - 2
    for row in range(len(source)):
        for own in _destinations(source[row], target[row], shards):
            ends[own + uint64(1)] += 1
    for shard in range(shards):
        ends[shard + 1] += ends[shard]
    for row in range(len(source)):
        for own in _destinations(source[row], target[row], shards):
            rows[uint64(ends[own])] = row
            ends[own] += own < shards
