"""The edges between communities, summed for each two of them without a K x K table."""

from typing import NamedTuple

import numpy as np
from numpy import uint32

from shoal.algorithms.auto.blocks import Blocks
from shoal.algorithms.jit import kernel
from shoal.algorithms.scratch import scratch


class Links(NamedTuple):
    """The pairs of communities that share edges."""

    first: np.ndarray
    second: np.ndarray
    weights: np.ndarray
    lasting: np.ndarray
    """The log-likelihood that those edges' durations would gain by being inside."""


def links_of(blocks: Blocks, span_support: np.ndarray) -> Links:
    """Sum the pairs between each two communities. Costs two passes over the pairs."""
    evidence = blocks.evidence
    keys, count = evidence.keys, len(blocks.parts.sizes)
    pairs = keys, evidence.weights, evidence.spans, span_support / blocks.typical
    room = min(len(keys), count * count)
    links = Links(
        np.empty(room, np.int32), np.empty(room, np.int32), np.zeros(room), np.zeros(room)
    )
    bucketed = scratch(3 * len(keys) + 3, np.float32).reshape(-1, 3)
    books = np.zeros(count + 2, np.int64), np.zeros(count, np.int64), bucketed
    found = _sum_links(*pairs, blocks.labels, *books, *links)
    return Links(*(column[:found] for column in links))


@kernel
def _sum_links(
    keys: np.ndarray,
    weights: np.ndarray,
    spans: np.ndarray,
    support: np.ndarray,
    labels: np.ndarray,
    starts: np.ndarray,
    places: np.ndarray,
    bucketed: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    sums: np.ndarray,
    lasting: np.ndarray,
) -> int:
    """Bucket the pairs between communities by the lower label, then sum each bucket."""
    count = len(places)
    for key in keys:
        a, b = labels[uint32(key >> 32)], labels[uint32(key)]
        starts[uint32(min(a, b) + 2)] += a != b
    for label in range(count):
        starts[label + 2] += starts[label + 1]
        places[label] = -1
    for pair in range(len(keys)):
        a, b = labels[uint32(keys[pair] >> 32)], labels[uint32(keys[pair])]
        at = uint32(starts[uint32(min(a, b) + 1)] if a != b else len(keys))  # No branch to miss.
        bucketed[at, 0], bucketed[at, 1] = max(a, b), weights[pair]
        bucketed[at, 2] = weights[pair] * support[spans[pair]]
        starts[uint32(min(a, b) + 1)] += a != b
    found = 0
    for label in range(count):
        begun = found
        for row in range(starts[label], starts[label + 1]):
            other = uint32(bucketed[row, 0])
            if places[other] < begun:
                places[other], first[found], second[found] = found, label, other
                found += 1
            sums[places[other]] += bucketed[row, 1]
            lasting[places[other]] += bucketed[row, 2]
    return found
