"""What a tracking method is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from shoal.algorithms.graph import Graph
from shoal.algorithms.static import cluster
from shoal.cluster.crew import Crew
from shoal.state.levels import Levels
from shoal.state.membership import Membership
from shoal.state.nodes import Nodes
from shoal.state.stored import Stored


class Context(NamedTuple):
    """The tracker's settings, and the state that it keeps for every method."""

    nodes: Nodes
    membership: Membership
    levels: Levels
    k: int | None
    init: str
    """The name of a static method, "auto", "random", or "given": the tracker has then entered a
    Partition's nodes and labels before the first step."""
    seed: int
    directed: bool
    bipartite: bool
    lasting: bool
    crew: Crew | None = None
    """The shards, if there are several."""

    @property
    def arcs(self) -> bool:
        """Whether the order of an edge's ends matters."""
        return self.directed or self.bipartite


class Contacts(NamedTuple):
    """One snapshot, as slots. A row with an end of -1, or twice the same, is void."""

    t: int
    first: bool
    """Whether it is the first snapshot."""
    skipped: int
    """Empty snapshots since the last one given."""
    arrived: np.ndarray
    """The slots of new nodes."""
    source: np.ndarray
    target: np.ndarray
    weight: np.ndarray | None
    removed: np.ndarray | None


class Ties(NamedTuple):
    """Remembered pairs, as slots, with the weight of all their edges that is remembered."""

    source: np.ndarray
    target: np.ndarray
    traffic: np.ndarray


class Method(Stored, ABC):
    """Keeps `Membership` up to date. A subclass takes its options as keyword-only arguments.

    Options are JSON values. Random draws come from `rng`, so that a resumed run repeats them.
    """

    FIELDS = "draws"

    def __init__(self, context: Context) -> None:
        self._nodes, self._membership = context.nodes, context.membership
        self._k, self._init, self._seed = context.k, context.init, context.seed
        self.draws = 0

    @abstractmethod
    def take(self, contacts: Contacts) -> tuple[int, int]:
        """Take in a snapshot, and set its nodes' `last_seen`. Returns `Update`'s `edges` and
        `ignored`."""

    @abstractmethod
    def parameters(self) -> dict[str, Any]:
        """The current estimates, as JSON values. Called after every update."""

    @abstractmethod
    def reserve(self, capacity: int) -> None:
        """Grow per-node arrays to this many slots."""

    @abstractmethod
    def drop(self, slots: np.ndarray) -> None:
        """Forget these slots' pairs, and reset them. Their labels are there during the call."""

    @abstractmethod
    def pair_count(self) -> int:
        """The pairs remembered."""

    @abstractmethod
    def pair_bytes(self, more: int = 0) -> int:
        """What the budget is charged for those pairs, and for `more`."""

    @abstractmethod
    def fit(self, allowed: int) -> int:
        """Evict pairs if they take more bytes than this, and return how many."""

    @abstractmethod
    def ties(self) -> Ties:
        """Every remembered pair, once."""

    @abstractmethod
    def neighbours(self, slot: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The nodes that this one has met; how much each pair speaks for sharing a community, which
        is the node's row of M; and each pair's traffic."""

    @abstractmethod
    def summed[T](self, work: Callable[[Ties], T], twice: bool = False, rates: bool = False) -> T:
        """The sum of `work` over lots of the pairs, each where it lies. If they are listed `twice`,
        once from each end, a lot has all of a node's. With `rates`, a pair has its edges per
        snapshot of late in place of its traffic."""

    def anchored(self, slots: np.ndarray) -> np.ndarray:
        """A mask of the nodes that have a lasting edge, and so are never silent."""
        return np.zeros(len(slots), bool)

    def pair_shares(self) -> list[int]:
        """The pairs of each shard. One whose ends are on two shards counts half at each."""
        return [self.pair_count()]

    def node_bytes(self) -> int:
        """What the method holds for a node, beyond the allowance in `budget.NODE_BYTES`."""
        return 0

    def details(self, slot: int) -> dict[str, Any]:
        """What else `explain` should say of a node."""
        return {}

    def candidates(self, slot: int) -> list[tuple[int, float]]:
        """Community numbers with the probability that the node is in each, if the method knows."""
        return []

    def rng(self) -> np.random.Generator:
        """A generator of its own for each call."""
        self.draws += 1
        return np.random.default_rng([self._seed, self.draws])

    def initialiser(self) -> Callable[[Graph], np.ndarray]:
        """From a graph to its nodes' labels (int32), by the `init` setting; "auto" is spectral."""
        if self._init == "random":
            return partial(_random_labels, self.rng(), self._k or 2)
        method = "spectral" if self._init in ("auto", "given") else self._init
        return partial(cluster, method=method, k=self._k, seed=self._seed)


def _random_labels(rng: np.random.Generator, count: int, graph: Graph) -> np.ndarray:
    return rng.integers(count, size=graph.n, dtype=np.int32)
