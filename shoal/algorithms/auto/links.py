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
    arrays = evidence.keys, evidence.weights, evidence.spans, span_support / blocks.typical
    bucketed = scratch(3 * len(evidence.keys) + 3, np.float32).reshape(-1, 3)
    return Links(*_links(*arrays, blocks.labels, len(blocks.parts.sizes), bucketed))


@kernel(allocates=True)
def _links(
    keys: np.ndarray,
    weights: np.ndarray,
    spans: np.ndarray,
    support: np.ndarray,
    labels: np.ndarray,
    count: int,
    bucketed: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Bucket the pairs between communities by the lower label, then sum each bucket."""
    starts = np.zeros(count + 2, np.int64)
    for key in keys:
        a, b = labels[uint32(key >> 32)], labels[uint32(key)]
        starts[uint32(min(a, b) + 2)] += a != b
    for label in range(count):
        starts[label + 2] += starts[label + 1]
    for pair in range(len(keys)):
        a, b = labels[uint32(keys[pair] >> 32)], labels[uint32(keys[pair])]
        at = uint32(starts[uint32(min(a, b) + 1)] if a != b else len(keys))  # No branch to miss.
        bucketed[at, 0], bucketed[at, 1] = max(a, b), weights[pair]
        bucketed[at, 2] = weights[pair] * support[spans[pair]]
        starts[uint32(min(a, b) + 1)] += a != b
    room = min(starts[count], count * count)
    first, second = np.empty(room, np.int32), np.empty(room, np.int32)
    sums, lasting, places = np.zeros(room), np.zeros(room), np.full(count, -1, np.int64)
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
    return first[:found], second[:found], sums[:found], lasting[:found]
