"""What a tracking method is given, and what it must do."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from shoal.algorithms.graph import Graph
from shoal.algorithms.records import HIGH
from shoal.state.membership import Membership
from shoal.state.nodes import Nodes
from shoal.state.pairs import Pairs, Transitions
from shoal.state.stored import Stored


class Context(NamedTuple):
    """The tracker's settings, and the state that it keeps for every method."""

    nodes: Nodes
    pairs: Pairs
    membership: Membership
    k: int | None
    init: str
    """The name of a static method, "auto", "random", or "given": the tracker has then entered a
    Partition's nodes and labels before the first step."""
    seed: int


class Step(NamedTuple):
    """One snapshot, which `Pairs` has already counted."""

    t: int
    first: bool
    """Whether it is the first snapshot."""
    skipped: int
    """Empty snapshots since the last step. If there are any, the last step was empty too."""
    arrived: np.ndarray
    """The slots of new nodes."""
    transitions: Transitions


class Method(Stored, ABC):
    """Keeps `Membership` up to date. A subclass takes its options as keyword-only arguments.

    Options are JSON values. Random draws come from `rng`, so that a resumed run repeats them.
    """

    def __init__(self, context: Context) -> None:
        self._nodes, self._pairs, self._membership, self._k, self._init, self._seed = context
        self.draws = 0

    @abstractmethod
    def step(self, step: Step) -> None:
        """Take in a snapshot, and report through `Membership.assign` or `adopt`."""

    def parameters(self) -> dict[str, Any]:
        """The current estimates, as JSON values. Called after every update."""
        return {}

    def reserve(self, capacity: int) -> None:
        """Grow per-node arrays to this many slots."""

    def drop(self, slots: np.ndarray) -> None:
        """Reset these slots for reuse. Their labels and pairs are still there during the call."""

    def compacted(self) -> None:
        """React to `Pairs.compact`: records have moved, and faint pairs may have gone."""

    def pairs_wanted(self) -> int | None:
        """The most pairs that are of use to the method, if fewer than all."""
        return None

    def pair_weights(self, slot: int, others: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """How much each of a node's pairs speaks for sharing its community: its row of M."""
        records = self._pairs.records[pairs]
        return (records["onsets"] + records["persistences"]) / self._pairs.unit

    def node_bytes(self) -> int:
        """What the method holds for a node, beyond the allowance in `budget.NODE_BYTES`."""
        return 0

    def details(self, slot: int) -> dict[str, Any]:
        """What else `explain` should say of a node."""
        return {}

    def candidates(self, slot: int) -> list[tuple[int, float]]:
        """Community numbers with the probability that the node is in each, if the method knows."""
        return []

    def densities(self) -> np.ndarray:
        """For each community number, the chance that two members have an edge in a snapshot."""
        sizes, keys = self._membership.sizes, self._pairs.live_keys
        low, high = (self._membership.labels[ends] for ends in (keys >> 32, keys & HIGH))
        inside = np.bincount(low[(low == high) & (low >= 0)], minlength=len(sizes))
        return inside / np.maximum(sizes * (sizes - 1) / 2, 1)

    def rng(self) -> np.random.Generator:
        """A generator of its own for each call."""
        self.draws += 1
        return np.random.default_rng([self._seed, self.draws])

    def initial_labels(self, graph: Graph) -> np.ndarray:
        """Labels (int32) for a graph's nodes, by the `init` setting; "auto" is spectral."""
        from shoal.algorithms.static import cluster

        if self._init == "random":
            return self.rng().integers(self._k or 2, size=len(graph.indptr) - 1, dtype=np.int32)
        method = "spectral" if self._init in ("auto", "given") else self._init
        return cluster(graph, method, k=self._k, seed=self._seed)
