"""An arc and its reply are one tie, since the second says nothing new of who is with whom.

Counted twice, they would make any tree of conversations look like a community.
"""

from typing import Any

import numpy as np
from numpy import uint32, uint64

from shoal.algorithms.hashing import GOLDEN
from shoal.algorithms.jit import inline

CELLS = 4
"""The cells of room for each entry."""


@inline
def pair_up(
    node: int, row: Any, codes: np.ndarray, ties: np.ndarray, found: np.ndarray, cells: np.ndarray
) -> int:
    """Of two arcs with one partner, keep the later. `found` has places in the node's row as its
    `other`, and is closed up. Returns how many are left."""
    size, kept = 1, 0
    while size < 2 * len(found):
        size *= 2
    for empty in range(size * (len(found) > 0)):
        cells[empty] = -1
    for entry in found:
        at = uint64(row.start + entry.other)
        partner = np.int64(codes[at] >> 1)
        cell = uint64(uint32(partner * GOLDEN)) * uint64(size) >> uint64(32)
        while cells[cell] >= 0 and codes[row.start + found[cells[cell]].other] >> 1 != partner:
            cell = (cell + uint64(1)) & uint64(size - 1)
        if cells[cell] < 0:
            cells[cell], found[kept].other, kept = kept, entry.other, kept + 1
            continue
        twin = found[cells[cell]]
        lead = ties[at].last - ties[row.start + twin.other].last
        # Between two of one time a coin decides, alike at both ends.
        coin = uint32((2 * node + 1) * (2 * partner + 1) * GOLDEN) >> uint32(31)
        if lead > 0 or (lead == 0 and coin == (node < partner) ^ (codes[at] & 1)):
            twin.other = entry.other
    return kept
