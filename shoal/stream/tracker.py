"""The tracker: snapshots of edges in, lasting community labels out."""

import json
import os
from functools import partial
from typing import Any, Self

import numpy as np

from shoal.errors import ShoalError, whole
from shoal.state.budget import DEFAULT_MEMORY, LEAST_MEMORY, NODE_BYTES, Budget
from shoal.state.edges import Edges, as_edges
from shoal.state.membership import Membership
from shoal.state.nodes import NO_SLOTS, Nodes
from shoal.state.pairs import Pairs
from shoal.state.partition import Partition, empty_partition
from shoal.state.stored import Stored, Tree
from shoal.stream import inspection, methods
from shoal.stream.methods.base import Context, Step
from shoal.stream.update import Update

INITS = ("auto", "random", "spectral", "sdp", "greedy", "louvain", "leiden", "bayesian")
# Snapshot numbers and spans stay within this, so that their differences fit 64 bits.
MOST_T = 2**62 - 1
# Both ends of two such snapshots can be counted in 32 bits.
MOST_EDGES = 500_000_000

_whole = partial(whole, most=MOST_T)


class Tracker(Stored):
    """Follows communities through a sequence of snapshots. Not safe to share between threads.

    Args:
        k: The number of communities; by default it is learned, and may change.
        method: "auto", "known", "learned", "persistent", "rates" or "semi-supervised".
        init: A static method for the first labels, "random", or a Partition.
        forget_after: Snapshots of silence after which a node is dropped.
        seed: Labels depend on the snapshots and on this alone.
        memory: Bytes for nodes and pairs. Beyond it, the faintest and longest-silent go.
        options: The method's own settings.

    >>> tracker = Tracker()
    >>> tracker.update([("a", "b"), ("b", "c")]).changed.to_dict()
    {'a': 0, 'b': 0, 'c': 0}
    """

    def __init__(
        self,
        k: int | None = None,
        method: str = "auto",
        init: str | Partition = "auto",
        forget_after: int | None = None,
        seed: int = 0,
        memory: int = DEFAULT_MEMORY,
        **options: Any,
    ) -> None:
        if not isinstance(init, Partition) and init not in INITS:
            raise ShoalError(f"init must be a Partition or one of {', '.join(INITS)}: {init!r}")
        self.settings = {
            "k": None if k is None else _whole("k", k, 1),
            "method": method,
            "init": "auto" if isinstance(init, Partition) else init,
            "forget_after": None
            if forget_after is None
            else _whole("forget_after", forget_after, 1),
            "seed": _whole("seed", seed, 0),
            "memory": _whole("memory", memory, LEAST_MEMORY),
            **json.loads(json.dumps(options, default=lambda value: np.asarray(value).tolist())),
        }
        self.t: int | None = None
        """The number of the latest snapshot."""
        self.given = isinstance(init, Partition)
        self.evicted_pairs = self.evicted_nodes = 0
        self.nodes, self.pairs, self.membership = Nodes(), Pairs(), Membership()
        self._context = Context(
            self.nodes,
            self.pairs,
            self.membership,
            self.settings["k"],
            "given" if self.given else self.settings["init"],
            self.settings["seed"],
        )
        self.method = methods.build(method, self._context, {n: self.settings[n] for n in options})
        if isinstance(init, Partition):
            self._enter(init)

    def update(self, edges: Any, t: int | None = None) -> Update:
        """Take in one snapshot. `t` defaults to the next; skipped numbers are empty snapshots."""
        edges = as_edges(edges)
        if len(edges.source) > MOST_EDGES:
            raise ShoalError(f"a snapshot may have {MOST_EDGES:,} edges: use shorter windows")
        following = 0 if self.t is None else self.t + 1
        least = -MOST_T if self.t is None else following
        t = following if t is None else whole("t", t, least, MOST_T)
        forgotten = []
        if self.t is not None and t > following:
            if len(self.pairs.live):
                self._step(following, NO_SLOTS, NO_SLOTS, NO_SLOTS)
            forgotten += self._forget_silent(t - 1)
        self._step(t, *self._admit(edges, t))
        forgotten += self._forget_silent(t) + self._fit_budget(t)
        changed, events = self.membership.drain()
        nobody = empty_partition(self.nodes.id_type)
        return Update(
            t,
            len(self.pairs.live),
            self._partition(changed) if len(changed) else nobody,
            self._still_gone(forgotten) if forgotten else nobody.nodes,
            events,
            self.parameters,
        )

    def partition(self) -> Partition:
        """Every known node's community, now."""
        return self._partition(self.nodes.occupied())

    @property
    def parameters(self) -> dict[str, Any]:
        """The current estimates."""
        return self.method.parameters()

    def explain(self, node: Any, top: int = 5) -> dict[str, Any]:
        """A node's community, its `top` runners-up, and the neighbours that weigh most."""
        slot = int(self.nodes.find(as_edges([(node, node)]).source)[0])
        if slot < 0:
            raise ShoalError(f"the tracker knows no node {node!r}")
        return inspection.explain(self._context, self.method, slot, top)

    def communities(self) -> list[dict[str, Any]]:
        """Each community's `id`, `size`, `density` and `age` in snapshots, largest first."""
        return inspection.communities(self._context, self.method)

    def stats(self) -> dict[str, int]:
        """How much the tracker holds, and how much the memory budget has evicted so far."""
        return {
            "nodes": self.nodes.count,
            "pairs": self.pairs.count,
            "communities": int(np.count_nonzero(self.membership.sizes)),
            "memory_bytes": self._budget().used(),
            "evicted_pairs": self.evicted_pairs,
            "evicted_nodes": self.evicted_nodes,
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint, atomically. A tracker loaded from it goes on exactly as this one."""
        from shoal.state import checkpoint

        checkpoint.save(path, self.state())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read what `save` wrote."""
        from shoal.state import checkpoint

        return cls.from_state(checkpoint.load(path))

    @classmethod
    def from_state(cls, tree: Tree) -> Self:
        """Rebuild a tracker from its `state()`."""
        if not {"settings", "nodes", "method"} <= tree.keys():
            raise ShoalError("this checkpoint does not hold a tracker")
        tracker = cls(**tree["settings"])
        tracker.restore(tree)
        if tracker.given:
            tracker.method._init = "given"
        return tracker

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, (self.state(),)

    def _step(self, t: int, source: np.ndarray, target: np.ndarray, arrived: np.ndarray) -> None:
        first = self.t is None
        skipped = 0 if self.t is None else t - self.t - 1
        self.t = self.membership.t = t
        if first and self.given:
            arrived = self.nodes.occupied()
            self.nodes.last_seen[arrived] = self.membership.born[:] = t
        if len(arrived):
            self.membership.admit(arrived)
        transitions = self.pairs.advance(source, target, first, self.nodes.last_seen, t)
        self.method.step(Step(t, first, skipped, arrived, transitions))

    def _admit(self, edges: Edges, t: int, loops: bool = False) -> tuple[np.ndarray, ...]:
        slots = self.nodes.admit(edges, t, loops)
        if len(slots[2]) and self.nodes.capacity > len(self.pairs.rows):
            for part in (self.pairs, self.membership, self.method):
                part.reserve(self.nodes.capacity)
        return slots

    def _enter(self, given: Partition) -> None:
        """Start from a Partition's nodes, and keep its community ids."""
        column = as_edges(np.column_stack([given.nodes, given.nodes])).source
        slots = self._admit(Edges(column, column), -MOST_T, loops=True)[0]
        if self.nodes.count != len(slots):
            raise ShoalError("init lists a node twice")
        self.membership.enter(slots, np.asarray(given.labels))
        if (k := self.settings["k"]) and (count := len(self.membership.ids)) > k:
            raise ShoalError(f"init has {count} communities, more than k = {k}")

    def _forget_silent(self, t: int) -> list[np.ndarray]:
        span = self.settings["forget_after"]
        return [] if span is None else self._drop(self.nodes.silent_since(t - span))

    def _budget(self) -> Budget:
        node_bytes = NODE_BYTES + self.method.node_bytes()
        return Budget(self.nodes, self.pairs, self.settings["memory"], node_bytes)

    def _fit_budget(self, t: int) -> list[np.ndarray]:
        budget = self._budget()
        if budget.roomy():
            return []
        surplus = budget.surplus_nodes(t)
        self.evicted_nodes += len(surplus)
        forgotten = self._drop(surplus)
        wanted = self.method.pairs_wanted()
        if (most := budget.pairs_to_keep(wanted)) is not None:
            over_budget = self.pairs.size > budget.pairs_allowed()
            self.evicted_pairs += self.pairs.compact(most) * over_budget
            self.method.compacted()
        return forgotten

    def _drop(self, slots: np.ndarray) -> list[np.ndarray]:
        if not len(slots):
            return []
        ids = self.nodes.ids(slots)
        for part in (self.method, self.membership, self.pairs, self.nodes):
            part.drop(slots)
        return [ids]

    def _still_gone(self, forgotten: list[np.ndarray]) -> np.ndarray:
        """The dropped ids, less those that came back within the same update."""
        ids = np.concatenate(forgotten)
        return ids[self.nodes.find(as_edges(np.column_stack([ids, ids])).source) < 0]

    def _partition(self, slots: np.ndarray) -> Partition:
        membership = self.membership
        labels, confidence = membership.community_ids(slots), membership.confidence.take(slots)
        return Partition(self.nodes.ids(slots), labels, confidence)
