"""Nodes with their communities."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, slots=True, eq=False)
class Partition:
    """Aligned, read-only arrays: node ids, community ids (-1 for none) and confidence."""

    nodes: np.ndarray
    labels: np.ndarray
    confidence: np.ndarray

    def __post_init__(self) -> None:
        for array in (self.nodes, self.labels, self.confidence):
            array.setflags(write=False)

    def __len__(self) -> int:
        return len(self.nodes)
