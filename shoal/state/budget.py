"""Keeping a tracker within its memory budget.

Charges depend on counts alone, never on the machine, so that a replay evicts alike.
"""

import numpy as np

from shoal.state.index import NO_SLOTS
from shoal.state.nodes import Nodes

DEFAULT_MEMORY = 2 << 30
LEAST_MEMORY = 1 << 16

NODE_BYTES = 200
"""What a node costs across all arrays, its id's text aside."""

# Nodes may fill this share of the budget, so that they never crowd out their own pairs.
NODE_SHARE = 1 / 3
# An eviction goes down to this share of what is allowed, so that evictions are rare.
REFILL = 1 / 2


def surplus_nodes(nodes: Nodes, used: int, memory: int, t: int) -> np.ndarray:
    """The longest-silent slots, if the nodes have `used` too many bytes. Those seen at t stay."""
    if used <= memory * NODE_SHARE:
        return NO_SLOTS
    staying = int(nodes.count * REFILL * memory * NODE_SHARE / used)
    silent = np.flatnonzero(nodes.last_seen[: nodes.extent] < t)
    order = np.argsort(nodes.last_seen[silent], kind="stable")
    return np.sort(silent[order[: nodes.count - staying]]).astype(np.int32)
