"""Kernels that count each pair's transitions from one snapshot to the next.

A pair is known by the key `low << 32 | high` of its two slots. Its record is found through an
index: an open hash table whose cells hold the record's position plus one in their low bits and
spare bits of the hash above, so that a search seldom reads a record in vain.
"""

import numpy as np
from numpy import uint32, uint64

from shoal.algorithms.hashing import AHEAD, mix
from shoal.algorithms.jit import inline, kernel, prefetch

PAIR = np.dtype(
    [
        ("low", "i4"),  # The two slots. An end that was forgotten is -1, and the counts are 0.
        ("high", "i4"),
        ("next_low", "i4"),  # The next record in each end's row, or -1.
        ("next_high", "i4"),
        ("onsets", "f4"),  # Transitions 0 -> 1; an edge in the first snapshot counts as one.
        ("persistences", "f4"),  # Transitions 1 -> 1.
        ("last", "i4"),  # The table's clock when the pair last had an edge.
        ("first", "i2"),  # 1 if it had an edge in the first snapshot.
        ("recent", "i2"),  # Onsets since the method last set this to 0, up to MOST_RECENT.
    ]
)

ONSET, KEPT, ENDED = 0, 1, 2
MOST_RECENT = 2**15 - 1
HIGH = 2**32 - 1
"""The mask that takes the higher slot from a key."""
NO_EDGE = np.iinfo(np.int64).max
# Few searches read more cells of the index than this.
PROBES = 8


@inline
def follow(records: np.ndarray, pair: int, node: int) -> tuple[int, int]:
    """A step along a node's row: the pair's other end (-1 if forgotten) and the next pair."""
    record = records[pair]
    if record.low == node:
        return record.high, record.next_low
    return record.low, record.next_high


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
    repeats: np.ndarray,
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
        key = now[row]
        now[uint64(edges)] = key
        edges += (key != previous) & (key != NO_EDGE)
        previous = key
    new = old = count = 0
    while new < edges or old < len(before):
        a = now[uint64(new)] if new < edges else NO_EDGE
        b = before[uint64(old)] if old < len(before) else NO_EDGE
        at, onsets = uint64(count), count - old
        keys[at], repeats[at] = min(a, b), 0
        kinds[at] = np.uint8(a >= b) + np.uint8(a > b)
        pairs[at] = before_pairs[uint64(old)] if old < len(before) else -1
        edge_places[uint64(new)] = places[uint64(onsets)] = count
        places[uint64(len(places) - 1 - new + onsets)] = count
        new += a <= b
        old += b <= a
        count += 1
    return edges, count - old


@inline
def _tag(hashed: np.int64, mask: int) -> np.int64:
    return (hashed >> 32) & HIGH & ~mask


@inline
def _expect(index: np.ndarray, key: int) -> None:
    """Start loading the cells that a search for the key will read, which may span two lines."""
    home = np.int64(mix(key)) & (len(index) - 1)
    prefetch(index, home)
    prefetch(index, home + PROBES)


@inline
def _search(index: np.ndarray, records: np.ndarray, key: int) -> tuple[np.int64, np.int64]:
    """The key's cell, or the empty cell where it would go, and the hash bits to store there."""
    mask = len(index) - 1
    hashed = np.int64(mix(key))
    at, tag = hashed & mask, _tag(hashed, mask)
    while index[at]:
        if index[at] & ~mask == tag:
            record = records[(index[at] & mask) - 1]
            if np.int64(record.low) << 32 | record.high == key:
                break
        at = (at + 1) & mask
    return at, tag


@inline
def _link(records: np.ndarray, rows: np.ndarray, pair: int) -> None:
    record = records[pair]
    record.next_low, record.next_high = rows[record.low], rows[record.high]
    rows[record.low] = rows[record.high] = pair


@kernel
def count_persistences(
    records: np.ndarray,
    pairs: np.ndarray,
    places: np.ndarray,
    repeats: np.ndarray,
    unit: float,
    clock: int,
    count: int,
    edges: np.ndarray,
    last_seen: np.ndarray,
    t: int,
) -> None:
    """Add a persistence to the pairs at the last `count` places, and note in `repeats` how many
    they had. Being the lighter half of a step, it also sets `last_seen` at both ends of `edges`."""
    for key in edges:
        last_seen[uint32(key >> 32)] = last_seen[uint32(key)] = t
    last = len(places) - 1
    for row in range(count):
        prefetch(records, pairs[uint32(places[uint64(last - min(row + 2 * AHEAD, count - 1))])])
        place = uint32(places[uint64(last - row)])
        record = records[uint32(pairs[place])]
        repeats[place] = record.persistences / unit
        record.persistences += unit
        record.last = clock


@kernel
def count_onsets(
    records: np.ndarray,
    pairs: np.ndarray,
    places: np.ndarray,
    repeats: np.ndarray,
    unit: float,
    clock: int,
    count: int,
    keys: np.ndarray,
    index: np.ndarray,
    rows: np.ndarray,
    size: int,
    first: bool,
    refractory: float,
) -> int:
    """Add an onset to the keys at the first `count` places, making records; return the new `size`.

    Fills in `pairs`, and in `repeats` how many onsets each had. An onset within `refractory` ticks
    of the pair's last edge counts in proportion to the gap. Costs O(1) per onset.
    """
    mask, last = len(index) - 1, count - 1
    for row in range(count):
        ahead = keys[uint32(places[min(row + 2 * AHEAD, last)])]
        _expect(index, ahead)
        prefetch(rows, ahead & HIGH)
        hashed = np.int64(mix(keys[uint32(places[min(row + AHEAD, last)])]))
        cell = index[uint64(hashed & mask)]
        prefetch(records, (cell & mask) - 1 if cell & ~mask == _tag(hashed, mask) else size + AHEAD)
        place = uint32(places[row])
        at, tag = _search(index, records, keys[place])
        if not index[at]:
            record = records[uint64(size)]
            record.low, record.high = keys[place] >> 32, keys[place] & HIGH
            record.onsets, record.persistences, record.recent, record.first = 0, 0, 0, first
            _link(records, rows, size)
            size += 1
            index[at] = tag | size
        pairs[place] = (index[at] & mask) - 1
        record = records[uint32(pairs[place])]
        repeats[place] = record.onsets / unit
        gap = (clock - record.last) & 0x7FFFFFFF
        record.onsets += unit * gap / refractory if gap < refractory and record.onsets else unit
        record.recent = min(record.recent + 1, MOST_RECENT)
        record.last = clock
    return size


@kernel
def look_up(positions: np.ndarray, values: np.ndarray) -> None:
    """Replace each position by its value. NumPy would first copy the positions to 64 bits."""
    for row in range(len(positions)):
        positions[row] = values[uint32(positions[row])]


@kernel
def fill_index(index: np.ndarray, records: np.ndarray) -> None:
    """Enter every record in an empty index."""
    for pair in range(len(records)):
        ahead = records[min(pair + 2 * AHEAD, len(records) - 1)]
        _expect(index, np.int64(ahead.low) << 32 | ahead.high)
        record = records[pair]
        if min(record.low, record.high) >= 0:
            at, tag = _search(index, records, np.int64(record.low) << 32 | record.high)
            index[at] = tag | (pair + 1)


@kernel
def keep_only(records: np.ndarray, clock: int, least: float, ties: int, moved: np.ndarray) -> int:
    """Close up, in order, the records with an edge now, those with more onsets than `least`, and
    all but the first `ties` of those with just as many. Writes their new places in `moved`."""
    size = 0
    for pair in range(len(moved)):
        record, moved[pair] = records[pair], size
        if min(record.low, record.high) >= 0:
            live = record.last == clock
            ties -= (record.onsets == least) & (not live)
            records[uint64(size)] = record
            size += live | (record.onsets > least) | ((record.onsets == least) & (ties < 0))
    return size


@kernel
def link_rows(records: np.ndarray, rows: np.ndarray) -> None:
    """Link every record into rows that are empty."""
    for pair in range(len(records)):
        prefetch(rows, records[min(pair + AHEAD, len(records) - 1)].high)
        _link(records, rows, pair)


@kernel
def unlink(records: np.ndarray, rows: np.ndarray, slots: np.ndarray) -> int:
    """Blank these nodes' records where they lie, and count them. Costs the nodes' rows."""
    blanked = 0
    for slot in slots:
        pair, rows[slot] = rows[slot], -1
        while pair >= 0:
            record = records[pair]
            other, pair = follow(records, pair, slot)
            blanked += other >= 0
            record.onsets = record.persistences = record.first = 0
            if record.low == slot:
                record.low = -1
            else:
                record.high = -1
    return blanked


@kernel(allocates=True)
def row_of(records: np.ndarray, rows: np.ndarray, slot: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that this one has met, and the positions of those pairs' records."""
    length, pair = 0, rows[slot]
    while pair >= 0:
        other, pair = follow(records, pair, slot)
        length += other >= 0
    others, pairs = np.empty(length, np.int32), np.empty(length, np.int32)
    pair = rows[slot]
    while length:
        pairs[length - 1] = pair
        others[length - 1], pair = follow(records, pair, slot)
        length -= others[length - 1] >= 0
    return others, pairs
