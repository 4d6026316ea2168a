"""A stable sort of integer keys of a known width, with their weights."""

import numpy as np
from numpy import uint32, uint64

from shoal.algorithms.jit import inline, kernel
from shoal.algorithms.scratch import scratch

# Keys are first dealt by their top bits into runs of about this many, which stay in the cache.
RUN = 1 << 14
WIDEST_DIGIT = 11


def sort(keys: np.ndarray, weights: np.ndarray, bits: int) -> None:
    """Sort in place int64 keys below `2**bits`, and float32 `weights` unless they are empty."""
    top = min((len(keys) // RUN).bit_length(), bits)
    widest = min(max(len(keys).bit_length() - 1, 4), WIDEST_DIGIT)
    passes = -((top - bits) // widest) | 1  # So that the last one leads back to `keys`.
    width = -((top - bits) // passes)
    room = scratch(len(keys), np.int64), scratch(len(weights), np.float32)
    ends = np.empty(1 << top, uint32), np.empty(1 << width, uint32)
    _sort(keys, weights, bits - top, width, passes, *room, *ends)


@inline
def _deal(
    keys: np.ndarray,
    weights: np.ndarray,
    span: range,
    shift: int,
    ends: np.ndarray,
    new_keys: np.ndarray,
    new_weights: np.ndarray,
) -> None:
    """Copy a span in order of one digit, and write where each of its values `ends`."""
    mask, start = uint64(len(ends) - 1), uint32(span.start)
    for digit in range(len(ends)):
        ends[digit] = 0
    for at in span:
        ends[uint64(keys[at] >> shift) & mask] += 1
    for digit in range(len(ends)):
        ends[digit], start = start, uint32(start + ends[digit])
    for at in span:
        key = keys[at]
        to = ends[uint64(key >> shift) & mask]
        new_keys[to], ends[uint64(key >> shift) & mask] = key, to + 1
        if len(weights):
            new_weights[to] = weights[at]


@kernel
def _sort(
    keys: np.ndarray,
    weights: np.ndarray,
    low_bits: int,
    width: int,
    passes: int,
    other_keys: np.ndarray,
    other_weights: np.ndarray,
    runs: np.ndarray,
    ends: np.ndarray,
) -> None:
    _deal(keys, weights, range(uint64(len(keys))), low_bits, runs, other_keys, other_weights)
    start = uint64(0)
    for stop in runs:
        a, b, c, d = other_keys, other_weights, keys, weights
        for digit in range(passes * (start < stop)):
            _deal(a, b, range(start, uint64(stop)), min(digit * width, 63), ends, c, d)
            a, b, c, d = c, d, a, b
        start = uint64(stop)
