"""A snapshot's distinct pairs, listed at both their ends in an order that the input cannot sway."""

from typing import NamedTuple

import numpy as np
from numpy import uint32, uint64

from shoal.algorithms.hashing import AHEAD
from shoal.algorithms.jit import kernel, prefetch
from shoal.algorithms.scratch import scratch
from shoal.state.method import Contacts

VOID = np.iinfo(np.int64).max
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


def by_node(contacts: Contacts, arcs: bool, lasting: bool, zeros: np.ndarray) -> Snapshot:
    """Repeats add up, or of `lasting` edges the last counts. `zeros` has a cell for each slot, and
    is left as it was found. Costs a sort of the edges."""
    rows, bits = len(contacts.source), len(zeros).bit_length()
    keys, weights = scratch(rows, np.int64), NO_WEIGHTS
    _pack(contacts.source, contacts.target, bits, arcs, keys)
    if contacts.weight is None and contacts.removed is None:
        keys.sort()
    else:
        weights = np.ones(rows, np.float32)
        if contacts.weight is not None:
            contacts.weight.clip(LIGHTEST, HEAVIEST, out=weights)
        if contacts.removed is not None:
            weights[contacts.removed] = 0
        weights = weights.take(_sort_stably(keys, 2 * bits + 1))
    sums, nodes = scratch(rows, np.float32), scratch(min(2 * rows, len(zeros)) + 1, np.int32)
    pairs, count, plain = _add_up(keys, weights, bits, lasting, sums, zeros, nodes)
    nodes = np.sort(nodes[:count])
    weights = NO_WEIGHTS if plain else scratch(2 * pairs, np.float32)
    snapshot = Snapshot(nodes, np.empty(count + 1, np.int64), scratch(2 * pairs, np.int32), weights)
    _spread(keys[:pairs], sums, bits, arcs, zeros, *snapshot)
    return snapshot


def _sort_stably(keys: np.ndarray, bits: int) -> np.ndarray:
    """Sort keys of so many bits in place, and return the order. Sorting values is several times
    faster than sorting positions, so positions ride in the spare bits where they fit."""
    spare, void = len(keys).bit_length(), np.count_nonzero(keys == VOID)
    if bits + 1 + spare > 63:
        order = keys.argsort(kind="stable")
        keys[:] = keys[order]
        return order
    np.minimum(keys, 1 << bits, out=keys)
    keys <<= spare
    keys |= np.arange(len(keys))
    keys.sort()
    order = keys & ((1 << spare) - 1)
    keys >>= spare
    keys[len(keys) - void :] = VOID
    return order


@kernel
def _pack(source: np.ndarray, target: np.ndarray, bits: int, arcs: bool, keys: np.ndarray) -> None:
    """A key is the lower slot, the higher one, and whether the arc points at the lower."""
    for row in range(len(keys)):
        low, high = min(source[row], target[row]), max(source[row], target[row])
        key = (np.int64(low) << bits | high) << 1 | (arcs & (source[row] == high))
        keys[row] = VOID if low == high or low < 0 else key


@kernel
def _add_up(
    keys: np.ndarray,
    weights: np.ndarray,
    bits: int,
    lasting: bool,
    sums: np.ndarray,
    counts: np.ndarray,
    nodes: np.ndarray,
) -> tuple[int, int, bool]:
    """Close up sorted keys and count each node's pairs. Returns the numbers of pairs and nodes,
    and whether every weight is 1."""
    pairs = found = 0
    previous, total, plain, mask = -1, 0.0, True, (1 << bits) - 1
    for row in range(len(keys)):
        key, weight = keys[row], weights[row] if len(weights) else 1.0
        if key == VOID:
            break
        prefetch(counts, keys[min(row + AHEAD, len(keys) - 1)] >> 1 & mask)
        total = total + weight if key == previous and not lasting else weight
        if key != previous:
            keys[uint64(pairs)], previous = key, key
            pairs += 1
            for node in (uint32(key >> (bits + 1)), uint32(key >> 1 & mask)):
                nodes[uint64(found)] = node
                found += counts[node] == 0
                counts[node] += 1
        sums[uint64(pairs - 1)] = total
        plain &= total == 1
    return pairs, found, plain


@kernel
def _spread(
    keys: np.ndarray,
    sums: np.ndarray,
    bits: int,
    arcs: bool,
    cursors: np.ndarray,
    nodes: np.ndarray,
    starts: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Write each pair at both ends. `cursors` comes with each node's count, and leaves as zeros."""
    starts[0], mask = 0, (1 << bits) - 1
    for place, node in enumerate(nodes):
        starts[place + 1] = starts[place] + cursors[node]
        cursors[node] = starts[place]
    for pair, key in enumerate(keys):
        prefetch(cursors, keys[min(pair + 2 * AHEAD, len(keys) - 1)] >> 1 & mask)
        prefetch(codes, cursors[uint32(keys[min(pair + AHEAD // 2, len(keys) - 1)] >> 1 & mask)])
        low, high = uint32(key >> (bits + 1)), uint32(key >> 1 & mask)
        here, there = uint32(cursors[low]), uint32(cursors[high])
        codes[here], codes[there] = high << 1 | key & 1, low << 1 | (key & 1) ^ arcs
        cursors[low], cursors[high] = here + 1, there + 1
        if len(weights):
            weights[here] = weights[there] = sums[pair]
    for node in nodes:
        cursors[node] = 0
