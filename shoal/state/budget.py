"""Keeping a tracker within its memory budget."""

import numpy as np

from shoal.state.nodes import NO_SLOTS, Nodes
from shoal.state.pairs import PAIR_BYTES, Pairs

DEFAULT_MEMORY = 2 << 30
LEAST_MEMORY = 1 << 16

NODE_BYTES = 200
"""What a node costs across all arrays, its id's text aside."""

# Nodes may fill this share of the budget, so that they never crowd out their own pairs.
NODE_SHARE = 1 / 3
# An eviction goes down to this share of what is allowed, so that evictions are rare.
REFILL = 2 / 3


def bytes_used(nodes: Nodes, pairs: Pairs) -> int:
    """What the budget is charged. It depends on counts alone, so a replay evicts alike."""
    return nodes.count * NODE_BYTES + pairs.size * PAIR_BYTES


def surplus_nodes(nodes: Nodes, memory: int, t: int) -> np.ndarray:
    """The longest-silent slots, if there are too many nodes. Those seen at t stay."""
    most = int(memory * NODE_SHARE) // NODE_BYTES
    if nodes.count <= most:
        return NO_SLOTS
    silent = np.flatnonzero(nodes.last_seen[: nodes.extent] < t)
    order = np.argsort(nodes.last_seen[silent], kind="stable")
    return np.sort(silent[order[: nodes.count - int(most * REFILL)]]).astype(np.int32)


def pairs_to_keep(nodes: Nodes, pairs: Pairs, memory: int, wanted: int | None) -> int | None:
    """How many pairs to compact the table to, or None if it can stay as it is."""
    most = max(memory - nodes.count * NODE_BYTES, 0) // PAIR_BYTES
    most = max(most if wanted is None else min(most, wanted), int(len(pairs.live) / REFILL))
    if pairs.size > most:
        return int(most * REFILL)
    return pairs.count if pairs.blank > pairs.count + nodes.capacity else None
