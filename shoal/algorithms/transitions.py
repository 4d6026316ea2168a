"""Kernels that count each pair's transitions from one snapshot to the next."""

import numpy as np
from numpy import uint32, uint64

from shoal.algorithms.hashing import AHEAD, STREAM_AHEAD
from shoal.algorithms.jit import kernel, prefetch
from shoal.algorithms.records import HIGH, expect, likely_record, link, search

ONSET, KEPT, ENDED = 0, 1, 2
NO_EDGE = np.iinfo(np.int64).max


@kernel
def pack(source: np.ndarray, target: np.ndarray, keys: np.ndarray) -> None:
    """Write the key of each edge; a self-loop gets NO_EDGE, which sorts last."""
    for row in range(len(keys)):
        low, high = min(source[row], target[row]), max(source[row], target[row])
        keys[row] = NO_EDGE if low == high else np.int64(low) << 32 | high


@kernel
def compare(
    now: np.ndarray,
    before: np.ndarray,
    before_pairs: np.ndarray,
    keys: np.ndarray,
    kinds: np.ndarray,
    pairs: np.ndarray,
    edge_places: np.ndarray,
    places: np.ndarray,
) -> tuple[int, int]:
    """Merge two snapshots' sorted keys into one list of transitions, without branches.

    `now` may hold repeats and NO_EDGE; its distinct keys move to its front. Writes the keys, kinds
    and records of the transitions (no record yet for an onset). `edge_places` gets each edge's
    position among them, and `places` the onsets' from its front and the persistences' from its
    back. Returns the numbers of edges and of onsets.
    """
    edges, previous = 0, -1
    for row in range(len(now)):
        prefetch(now, row + STREAM_AHEAD)
        key = now[row]
        now[uint64(edges)] = key
        edges += (key != previous) & (key != NO_EDGE)
        previous = key
    new = old = count = 0
    while new < edges or old < len(before):
        a = now[uint64(new)] if new < edges else NO_EDGE
        b = before[uint64(old)] if old < len(before) else NO_EDGE
        at, onsets = uint64(count), count - old
        prefetch(now, new + STREAM_AHEAD)
        prefetch(before, old + STREAM_AHEAD)
        prefetch(keys, count + STREAM_AHEAD)
        keys[at] = min(a, b)
        kinds[at] = np.uint8(a >= b) + np.uint8(a > b)
        pairs[at] = before_pairs[uint64(old)] if old < len(before) else -1
        edge_places[uint64(new)] = places[uint64(onsets)] = count
        places[uint64(len(places) - 1 - new + onsets)] = count
        new += a <= b
        old += b <= a
        count += 1
    return edges, count - old


@kernel
def count_persistences(
    records: np.ndarray,
    pairs: np.ndarray,
    places: np.ndarray,
    clock: int,
    count: int,
    edges: np.ndarray,
    last_seen: np.ndarray,
    t: int,
) -> None:
    """Add a persistence to the pairs at the last `count` places. Being the lighter half of a
    step, it also sets `last_seen` at both ends of `edges`."""
    for key in edges:
        last_seen[uint32(key >> 32)] = last_seen[uint32(key)] = t
    last = len(places) - 1
    for row in range(count):
        prefetch(records, pairs[uint32(places[uint64(last - min(row + 2 * AHEAD, count - 1))])])
        place = uint32(places[uint64(last - row)])
        record = records[uint32(pairs[place])]
        record.persistences += 1
        record.last = clock


@kernel
def count_onsets(
    records: np.ndarray,
    pairs: np.ndarray,
    places: np.ndarray,
    clock: int,
    count: int,
    keys: np.ndarray,
    index: np.ndarray,
    rows: np.ndarray,
    size: int,
    first: bool,
) -> int:
    """Add an onset to the keys at the first `count` places, making records; return the new `size`.

    Fills in `pairs`. Costs O(1) per onset.
    """
    mask, last = len(index) - 1, count - 1
    for row in range(count):
        ahead = keys[uint32(places[min(row + 2 * AHEAD, last)])]
        prefetch(keys, places[row] + 2 * STREAM_AHEAD)
        expect(index, ahead)
        prefetch(rows, ahead & HIGH)
        soon = likely_record(index, keys[uint32(places[min(row + AHEAD, last)])], size + AHEAD)
        prefetch(records, soon)
        place = uint32(places[row])
        at, tag = search(index, records, keys[place])
        if not index[at]:
            record = records[uint64(size)]
            record.low, record.high = keys[place] >> 32, keys[place] & HIGH
            record.onsets, record.persistences, record.first = 0, 0, first
            link(records, rows, size)
            size += 1
            index[at] = tag | size
        pairs[place] = (index[at] & mask) - 1
        record = records[uint32(pairs[place])]
        record.onsets += 1
        record.last = clock
    return size
