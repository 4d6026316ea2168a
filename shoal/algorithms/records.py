"""The records of the pairs that have met, their index, and each node's row of them.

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
        ("first", "i4"),  # 1 if it had an edge in the first snapshot.
    ]
)

HIGH = 2**32 - 1
"""The mask that takes the higher slot from a key."""
# Few searches read more cells of the index than this.
PROBES = 8


@inline
def follow(records: np.ndarray, pair: int, node: int) -> tuple[int, int]:
    """A step along a node's row: the pair's other end (-1 if forgotten) and the next pair."""
    record = records[pair]
    if record.low == node:
        return record.high, record.next_low
    return record.low, record.next_high


@inline
def _tag(hashed: np.int64, mask: int) -> np.int64:
    return (hashed >> 32) & HIGH & ~mask


@inline
def expect(index: np.ndarray, key: int) -> None:
    """Start loading the cells that a search for the key will read, which may span two lines."""
    home = np.int64(mix(key)) & (len(index) - 1)
    prefetch(index, home)
    prefetch(index, home + PROBES)


@inline
def likely_record(index: np.ndarray, key: int, otherwise: int) -> int:
    """The key's record, if the first cell that a search would read seems to hold it."""
    mask, hashed = len(index) - 1, np.int64(mix(key))
    cell = index[uint64(hashed & mask)]
    return (cell & mask) - 1 if cell & ~mask == _tag(hashed, mask) else otherwise


@inline
def search(index: np.ndarray, records: np.ndarray, key: int) -> tuple[np.int64, np.int64]:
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
def link(records: np.ndarray, rows: np.ndarray, pair: int) -> None:
    """Put a record at the head of both its rows."""
    record = records[pair]
    record.next_low, record.next_high = rows[record.low], rows[record.high]
    rows[record.low] = rows[record.high] = pair


@kernel
def look_up(positions: np.ndarray, values: np.ndarray) -> None:
    """Replace each position by its value. NumPy would first copy the positions to 64 bits."""
    for row in range(len(positions)):
        positions[row] = values[uint32(positions[row])]


@kernel
def fill_index(index: np.ndarray, records: np.ndarray) -> None:
    """Enter every record in an empty index."""
    for pair in range(len(records)):
        prefetch(records, pair + 4 * AHEAD)
        ahead = records[min(pair + 2 * AHEAD, len(records) - 1)]
        expect(index, np.int64(ahead.low) << 32 | ahead.high)
        record = records[pair]
        if min(record.low, record.high) >= 0:
            at, tag = search(index, records, np.int64(record.low) << 32 | record.high)
            index[at] = tag | (pair + 1)


@kernel
def keep_only(records: np.ndarray, clock: int, least: float, ties: int, moved: np.ndarray) -> int:
    """Close up, in order, the records with an edge now, those with more onsets than `least`, and
    all but the first `ties` of those with just as many. Writes their new places in `moved`."""
    size = 0
    for pair in range(len(moved)):
        prefetch(records, pair + 4 * AHEAD)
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
        link(records, rows, pair)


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
