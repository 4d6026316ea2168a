"""The edges between communities, summed for each two of them."""

from typing import NamedTuple

import numpy as np
from numpy import uint32, uint64

from shoal.algorithms.auto.blocks import Blocks
from shoal.algorithms.auto.evidence import fetch_end
from shoal.algorithms.hashing import mix
from shoal.algorithms.jit import kernel


class Links(NamedTuple):
    """The pairs of communities that share edges."""

    first: np.ndarray
    second: np.ndarray
    weights: np.ndarray
    lasting: np.ndarray
    """The log-likelihood that those edges' durations would gain by being inside."""


def links_of(blocks: Blocks, span_support: np.ndarray) -> Links:
    """Sum the pairs between each two communities, `first` being the lower. Costs one pass."""
    evidence, count = blocks.evidence, len(blocks.parts.sizes)
    pairs = evidence.keys, evidence.weights, evidence.spans, span_support / blocks.typical
    room = min(len(evidence.keys), count * count // 2) + 1
    links = Links(*np.zeros((2, room), np.int32), *np.zeros((2, room)))
    table = np.zeros(1 << (2 * room).bit_length(), np.int32)
    found = _sum_links(*pairs, blocks.labels, count, table, *links)
    return Links(*(column[1:found] for column in links))


@kernel
def _sum_links(
    keys: np.ndarray,
    weights: np.ndarray,
    spans: np.ndarray,
    support: np.ndarray,
    labels: np.ndarray,
    count: int,
    table: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    sums: np.ndarray,
    lasting: np.ndarray,
) -> int:
    """Fill in the links from row 1 on, and return where they end. `table` hashes them to their
    rows plus one. Row 0 takes the pairs inside communities, which spares a branch."""
    mask, found = len(table) - 1, 1
    roomy, table[0] = count * count <= len(table), 1
    for pair in range(len(keys)):
        fetch_end(labels, keys, pair)
        a, b = labels[uint32(keys[pair] >> 32)], labels[uint32(keys[pair])]
        low, high = min(a, b) * (a != b), max(a, b) * (a != b)
        at = low * count + high if roomy else np.int64(mix(low * count + high)) & mask
        row = table[uint64(at)] - 1
        while row >= 0 and (first[uint64(row)] != low) | (second[uint64(row)] != high):
            at = (at + 1) & mask
            row = table[uint64(at)] - 1
        if row < 0:
            first[found], second[found], table[at] = low, high, found + 1
            row, found = found, found + 1
        sums[uint64(row)] += weights[pair]
        lasting[uint64(row)] += weights[pair] * support[spans[pair]]
    return found
