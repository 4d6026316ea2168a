"""A snapshot's distinct pairs, listed at both their ends in an order that the input cannot sway."""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from shoal.algorithms import radix
from shoal.algorithms.jit import kernel
from shoal.algorithms.scratch import scratch
from shoal.algorithms.threads import spread
from shoal.cluster.owners import owner
from shoal.state.method import Contacts

# Weights are kept within float32, with room to add up.
LIGHTEST, HEAVIEST = 1e-36, 1e32
NO_WEIGHTS = np.empty(0, np.float32)


class Snapshot(NamedTuple):
    """Node `nodes[i]` has the entries from `starts[i]` to `starts[i + 1]`, by rising partner."""

    nodes: np.ndarray
    starts: np.ndarray
    codes: np.ndarray
    """The partner's slot times two, plus one for an incoming arc."""
    weights: np.ndarray
    """Empty if all are 1. A weight of 0 removes a lasting edge."""


def by_node(
    contacts: Contacts, arcs: bool, lasting: bool, slots: int, shard: int = 0, shards: int = 1
) -> Snapshot:
    """The ends that one of some shards owns. Repeats add up, or of `lasting` edges the last counts.
    There are so many `slots`, and each thread sorts the ends that lie in its share of them."""
    rows, bits, weights = len(contacts.source), slots.bit_length() + 1, NO_WEIGHTS
    if contacts.weight is not None or contacts.removed is not None:
        weights = np.ones(rows, np.float32)
        if contacts.weight is not None:
            contacts.weight.clip(LIGHTEST, HEAVIEST, out=weights)
        if contacts.removed is not None:
            weights[contacts.removed] = 0

    def part(start: int, stop: int) -> tuple[Snapshot, bool]:
        keys, sums = scratch(2 * rows + 1, np.int64), scratch(2 * rows + 1, np.float32)
        given = weights, start, stop, shard, shards, bits, arcs
        count = _pack(contacts.source, contacts.target, *given, keys, sums)
        keys, own = keys[:count], sums[: count if len(weights) else 0]
        radix.sort(keys, own, ((stop - start) << bits).bit_length())
        most = min(count, stop - start) + 1
        nodes, starts = np.empty(most, np.int32), np.empty(most, np.int64)
        codes = scratch(count, np.int32)
        n, entries, plain = _add_up(keys, own, start, bits, lasting, nodes, starts, codes, sums)
        starts[n] = entries
        return Snapshot(nodes[:n], starts[: n + 1], codes[:entries], sums[:entries]), plain

    parts, plain = zip(*spread(part, slots, 2 * rows), strict=True)
    if len(parts) == 1:
        return parts[0]._replace(weights=NO_WEIGHTS) if all(plain) else parts[0]
    nodes, starts, codes, sums = zip(*parts, strict=True)
    offsets = np.cumsum([0, *map(len, codes)])
    starts = (
        *(own[:-1] + offset for own, offset in zip(starts, offsets, strict=False)),
        offsets[-1:],
    )
    weights = NO_WEIGHTS if all(plain) else _joined(sums)
    return Snapshot(_joined(nodes), _joined(starts), _joined(codes), weights)


def _joined(parts: tuple[np.ndarray, ...]) -> np.ndarray:
    return np.concatenate(parts, out=scratch(sum(map(len, parts)), parts[0].dtype))


@kernel
def _pack(
    source: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
    shard: int,
    shards: int,
    bits: int,
    arcs: bool,
    keys: np.ndarray,
    kept: np.ndarray,
) -> int:
    """Write a key for each of the shard's ends from `start` to `stop`: its slot from `start`, then
    its code. Count them."""
    count = uint64(0)
    for row in range(len(source)):
        a, b = np.int64(source[row]), np.int64(target[row])
        sound = (a != b) & (min(a, b) >= 0)
        for own, code in ((a, b << 1), (b, a << 1 | arcs)):
            keys[count] = (own - start) << bits | code
            if len(weights):
                kept[count] = weights[row]
            here = shards == 1 or owner(own, shards) == uint64(shard)
            count += uint64(sound & (start <= own) & (own < stop) & here)
    return int(np.int64(count))


@kernel
def _add_up(
    keys: np.ndarray,
    weights: np.ndarray,
    start: int,
    bits: int,
    lasting: bool,
    nodes: np.ndarray,
    starts: np.ndarray,
    codes: np.ndarray,
    sums: np.ndarray,
) -> tuple[int, int, bool]:
    """Close up sorted keys. Returns the numbers of nodes and entries, and whether all weigh 1."""
    count = entries = 0
    previous, total, plain = -1, 0.0, True
    for row, key in enumerate(keys):
        weight, new = weights[row] if len(weights) else 1.0, key != previous
        total = weight + (0.0 if new | lasting else total)
        nodes[uint64(count)], starts[uint64(count)] = start + (key >> bits), entries
        count += key >> bits != previous >> bits
        entries, previous = entries + new, key
        codes[uint64(entries - 1)], sums[uint64(entries - 1)] = key & ((1 << bits) - 1), total
        plain &= total == 1
    return count, entries, plain
