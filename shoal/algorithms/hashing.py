"""Fixed-width keys for node ids, and the hash table that finds them.

A key is a 64-bit head and a 32-bit tail. An integer, or its decimal text, is its own head with a
tail of 0. Any other text has an odd tail and is known by 95 bits of hash, so that two of a hundred
million ids collide with probability 1e-13.
"""

import numpy as np

from shoal.algorithms.jit import inline, kernel, prefetch

ENTRY = np.dtype([("head", "i8"), ("tail", "i4"), ("slot", "i4")])
"""A cell of the table. `slot` is stored plus one, so that zeroed memory is an empty table."""

GOLDEN = np.uint32(0x9E3779B1)
"""The factor of a Fibonacci hash in 32 bits."""

# Look-ups started ahead of their use: enough to hide a fetch from main memory.
AHEAD = 64
# The same for an array that is read or written in order, in a loop with too many to be foreseen.
STREAM_AHEAD = 512


@inline
def mix(value: int) -> np.uint64:
    """Spread a 64-bit value over all bits (the finaliser of SplitMix64)."""
    bits = np.uint64(value)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def text_keys(offsets: np.ndarray, data: np.ndarray, heads: np.ndarray, tails: np.ndarray) -> None:
    """Write the key of each string of an Arrow buffer. Costs one pass over the bytes."""
    for row in range(len(heads)):
        start, stop = offsets[row], offsets[row + 1]
        if stop > start and data[stop - 1] <= 57:
            is_number, heads[row] = _decimal(data, start, stop)
            if is_number:
                tails[row] = 0
                continue
        head, tail = mix(stop - start), np.uint64(stop - start)
        for chunk in range(start, stop, 8):
            word = np.uint64(0)
            for at in range(chunk, min(chunk + 8, stop)):
                word = word << np.uint64(8) | np.uint64(data[np.uint64(at)])
            head = mix(head ^ word)
            tail = (tail + head) * np.uint64(0x9E3779B97F4A7C15) ^ word
        heads[row], tails[row] = head, np.int32(mix(tail)) | 1


@inline
def _decimal(data: np.ndarray, start: int, stop: int) -> tuple[bool, np.int64]:
    """Whether the bytes are exactly how an int64 prints, and its value."""
    negative = data[start] == 45
    first = start + negative
    digits = stop - first
    if not 0 < digits <= 19 or (data[first] == 48 and (digits > 1 or negative)):
        return False, np.int64(0)
    value = np.uint64(0)
    for at in range(first, stop):
        digit = np.uint64(data[np.uint64(at)]) - np.uint64(48)
        if digit > np.uint64(9):
            return False, np.int64(0)
        value = value * np.uint64(10) + digit
    fits = value <= np.uint64(2**63 - 1) + np.uint64(negative)
    return bool(fits), -np.int64(value) if negative else np.int64(value)


@inline
def _home(table: np.ndarray, head: int) -> np.int64:
    # The top bits of a Fibonacci product: consecutive integers then hardly ever collide.
    bits = np.uint64(head)
    product = (bits ^ bits >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return np.int64((product >> np.uint64(32)) * np.uint64(len(table)) >> np.uint64(32))


@inline
def _cell(table: np.ndarray, head: int, tail: int) -> np.int64:
    """Where the key is, or the empty cell where it would go."""
    at = _home(table, head)
    while table[at].slot and (table[at].head != head or table[at].tail != tail):
        at = (at + 1) & (len(table) - 1)
    return at


@kernel
def find(table: np.ndarray, heads: np.ndarray, tails: np.ndarray, slots: np.ndarray) -> int:
    """Write each key's slot, or -1, and count the -1s. Empty `tails` stands for all zeros."""
    missing = 0
    for row in range(len(heads)):
        if row + 2 * AHEAD < len(heads):
            prefetch(table, _home(table, heads[row + 2 * AHEAD]))
        slots[row] = table[_cell(table, heads[row], tails[row] if len(tails) else 0)].slot - 1
        missing += slots[row] < 0
    return missing


@kernel
def insert(table: np.ndarray, heads: np.ndarray, tails: np.ndarray, slots: np.ndarray) -> None:
    """Enter these keys, with their slots."""
    for row, slot in enumerate(slots):
        cell = table[_cell(table, heads[row], tails[row])]
        cell.head, cell.tail, cell.slot = heads[row], tails[row], slot + 1


@kernel
def remove(table: np.ndarray, heads: np.ndarray, tails: np.ndarray) -> None:
    """Take these keys out, moving later cells back so that no search ends early."""
    mask = len(table) - 1
    for row, head in enumerate(heads):
        hole = _cell(table, head, tails[row])
        at = (hole + 1) & mask
        while table[at].slot:
            if (at - _home(table, table[at].head)) & mask >= (at - hole) & mask:
                table[hole] = table[at]
                hole = at
            at = (at + 1) & mask
        table[hole].slot = 0
