"""Keeping a tracker within its memory budget."""

from typing import NamedTuple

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
REFILL = 1 / 2
# Whatever the budget, records are numbered in 32 bits.
MOST_PAIRS = 1 << 30
# No method wants fewer pairs than this: a small table is left alone.
LEAST_PAIRS = 1 << 20


class Budget(NamedTuple):
    """Charges depend on counts alone, never on the machine, so that a replay evicts alike."""

    nodes: Nodes
    pairs: Pairs
    memory: int
    node_bytes: int

    def used(self) -> int:
        return self.nodes.count * self.node_bytes + self.pairs.size * PAIR_BYTES

    def roomy(self) -> bool:
        """A quick test that there is nothing to evict or compact."""
        small = self.pairs.size <= LEAST_PAIRS and not self.pairs.blank
        return small and self.used() <= self.memory * NODE_SHARE

    def surplus_nodes(self, t: int) -> np.ndarray:
        """The longest-silent slots, if there are too many nodes. Those seen at t stay."""
        nodes, most = self.nodes, int(self.memory * NODE_SHARE) // self.node_bytes
        if nodes.count <= most:
            return NO_SLOTS
        silent = np.flatnonzero(nodes.last_seen[: nodes.extent] < t)
        order = np.argsort(nodes.last_seen[silent], kind="stable")
        return np.sort(silent[order[: nodes.count - int(most * REFILL)]]).astype(np.int32)

    def pairs_allowed(self) -> int:
        return min(
            max(self.memory - self.nodes.count * self.node_bytes, 0) // PAIR_BYTES, MOST_PAIRS
        )

    def pairs_to_keep(self, wanted: int | None) -> int | None:
        """How many pairs to compact the table to, or None if it can stay as it is."""
        pairs = self.pairs
        most = self.pairs_allowed()
        most = max(most if wanted is None else min(most, wanted), int(len(pairs.live) / REFILL))
        if pairs.size > most:
            return int(most * REFILL)
        return pairs.count if pairs.blank > pairs.count + self.nodes.capacity else None
