"""The tracker: snapshots of edges in, lasting community labels out."""

import json
import os
from collections.abc import Iterable
from functools import partial
from typing import Any, Self

import numpy as np

from shoal.algorithms.scratch import pool
from shoal.cluster.crew import Crew
from shoal.cluster.start import crew_for
from shoal.errors import ShoalError, whole
from shoal.state import checkpoint
from shoal.state.budget import DEFAULT_MEMORY, LEAST_MEMORY, NODE_BYTES, surplus_nodes
from shoal.state.edges import Edges
from shoal.state.index import NO_SLOTS
from shoal.state.levels import Level, Levels, level_index
from shoal.state.membership import Membership
from shoal.state.method import Contacts, Context
from shoal.state.nodes import Nodes
from shoal.state.partition import SIDES, Partition, empty_partition, make_frame
from shoal.state.pieces import Piece
from shoal.state.stored import Stored, Tree
from shoal.stream import inspection, methods, migration, scattered
from shoal.stream.admission import Room, admitted
from shoal.stream.changes import count_pairs
from shoal.stream.scattered import Scattered
from shoal.stream.update import Update

INITS = ("auto", "random", "spectral", "sdp", "greedy", "louvain", "leiden", "bayesian")
# Snapshot numbers and spans stay within this, so that their differences fit 64 bits.
MOST_T = 2**62 - 1

_whole = partial(whole, most=MOST_T)
_Gone = list[tuple[np.ndarray, np.ndarray]]
"""Dropped ids, each lot with a mask of the targets of a two-mode graph."""


class Tracker(Stored):
    """Follows communities through a sequence of snapshots. Not safe to share between threads.

    Args:
        k: The number of communities at the main level; by default it is learned, and may change.
        method: "auto", "known", "learned", "persistent", "rates" or "semi-supervised".
        init: A static method for the first labels, "random", or a Partition.
        forget_after: Snapshots of silence after which a node is dropped.
        seed: Labels depend on the snapshots and on this alone.
        memory: Bytes for nodes and pairs. Beyond it, the faintest and longest-silent go.
        directed: Whether a -> b and b -> a are two pairs.
        bipartite: Whether source 7 and target 7 are two nodes.
        lasting: Whether an edge stays until it is removed.
        shards: The number of Dask workers that share the pairs. Labels do not depend on it.
        scheduler: The address of their scheduler. Without one, they are started on this machine.
        options: The method's own settings.

    >>> tracker = Tracker()
    >>> tracker.update([("a", "b"), ("b", "c")]).changed.to_dict()
    {'a': 0, 'b': 0, 'c': 0}
    """

    FIELDS = """
        format settings t window given evicted_pairs evicted_nodes _nodes _membership _levels method
    """

    def __init__(
        self,
        k: int | None = None,
        method: str = "auto",
        init: str | Partition = "auto",
        forget_after: int | None = None,
        seed: int = 0,
        memory: int = DEFAULT_MEMORY,
        *,
        directed: bool = False,
        bipartite: bool | None = None,
        lasting: bool = False,
        shards: int | Crew = 1,
        scheduler: str | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(init, Partition) and init not in INITS:
            raise ShoalError(f"init must be a Partition or one of {', '.join(INITS)}: {init!r}")
        kinds = {"directed": directed, "bipartite": bipartite, "lasting": lasting}
        for name, value in kinds.items():
            if value is not None and not isinstance(value, bool):
                raise ShoalError(f"{name} must be true or false, not {value!r}")
        self.format = checkpoint.FORMAT
        self.settings = {
            "k": None if k is None else _whole("k", k, 1),
            "method": method,
            "init": "auto" if isinstance(init, Partition) else init,
            "seed": _whole("seed", seed, 0),
            **kinds,
            **json.loads(json.dumps(options, default=lambda value: np.asarray(value).tolist())),
        }
        self.configure(memory=memory, forget_after=forget_after)
        self.t: int | None = None
        """The number of the latest snapshot."""
        self.window: int | None = None
        """A snapshot's length in microseconds, if a command has noted it."""
        self.given = isinstance(init, Partition)
        self.evicted_pairs = self.evicted_nodes = 0
        if crew := crew_for(shards, scheduler, method):
            crew.start(scattered.GROUP, scattered.Depot)
        self._nodes = Nodes(bool(bipartite), crew)
        self._membership = Membership(self._nodes)
        self._levels = Levels(self._membership)
        self._context = Context(
            *(self._nodes, self._membership, self._levels, self.settings["k"]),
            *("given" if self.given else self.settings["init"], self.settings["seed"]),
            *(bool(directed), bool(bipartite), bool(lasting)),
        )._replace(crew=crew)
        self.method = methods.build(method, self._context, {n: self.settings[n] for n in options})
        if isinstance(init, Partition):
            self._enter(init)

    def configure(self, **limits: int | None) -> None:
        """Change `memory` or `forget_after`, from the next update on."""
        if unknown := limits.keys() - {"memory", "forget_after"}:
            raise ShoalError(f"only memory and forget_after can change, not {min(unknown)}")
        if "memory" in limits:
            limits["memory"] = _whole("memory", limits["memory"], LEAST_MEMORY)
        if limits.get("forget_after") is not None:
            limits["forget_after"] = _whole("forget_after", limits["forget_after"], 1)
        self.settings |= limits

    def update(self, edges: Any, t: int | None = None, removed: Any = None) -> Update:
        """Take in one snapshot. `t` defaults to the next; skipped numbers are empty snapshots.

        Of lasting edges, those `removed` go before `edges` are added.
        """
        self._scratch = pool()
        room = Room(self._context, self.method, self._node_bytes(), self.settings["memory"])
        edges = admitted(edges, removed, self.settings["bipartite"], room)
        following = 0 if self.t is None else self.t + 1
        least = -MOST_T if self.t is None else following
        t = following if t is None else whole("t", t, least, MOST_T)
        gone: _Gone = []
        if self.t is not None and t > following and self.settings["forget_after"]:
            self._step(following, Edges(*np.empty((2, 0), np.int64)))
            gone += self._forget_silent(t - 1)
        count, ignored = self._step(t, edges)
        gone += self._forget_silent(t) + self._fit_budget(t)
        return self._report(count, ignored, gone)

    def partition(self, level: Level = "main") -> Partition:
        """Every known node's community, now."""
        return self._partition(self._nodes.occupied(), self._index(level))

    def levels(self) -> list[Partition]:
        """The partition at every level, finest first. Each community lies in one of the next."""
        return [self.partition(index) for index in range(self._levels.count)]

    def lookup(
        self, nodes: Iterable[Any], level: Level = "main", side: str | None = None
    ) -> Partition:
        """The communities of those of these ids that are known. Without `side`, both are tried."""
        return self._partition(self._find(list(nodes), side), self._index(level))

    @property
    def parameters(self) -> dict[str, Any]:
        """The current estimates."""
        return self.method.parameters()

    def explain(
        self, node: Any, top: int = 5, level: Level = "main", side: str | None = None
    ) -> dict[str, Any]:
        """A node's community, its `top` runners-up, and the ties that weigh most."""
        slots = self._find([node], side).tolist()
        if not slots:
            raise ShoalError(f"the tracker knows no node {node!r}")
        if len(slots) > 1:
            raise ShoalError(f'both sides have a node {node!r}: give side="source" or "target"')
        return inspection.explain(self._context, self.method, slots[0], top, self._index(level))

    def communities(self, level: Level = "main") -> list[dict[str, Any]]:
        """Each community's `id`, `size`, `density`, `age`, `last_active`, `level` and `parent`."""
        return inspection.communities(self._context, self.method, self._index(level))

    def nodes(self, library: str = "pandas", level: Level = "main") -> Any:
        """A table of each node's community, activity, and share of it inside and across."""
        columns = inspection.node_table(self._context, self.method, self._index(level))
        return make_frame(columns, library)

    def links(self, library: str = "pandas", level: Level = "main") -> Any:
        """A table of the remembered traffic between communities, and within each."""
        columns = inspection.link_table(self._context, self.method, self._index(level))
        return make_frame(columns, library)

    def ties(self, library: str = "pandas", top: int | None = None) -> Any:
        """A table of the remembered pairs and their traffic, or of each node's `top` strongest."""
        return make_frame(inspection.tie_table(self._context, self.method, top), library)

    def stats(self) -> dict[str, int]:
        """How much the tracker holds, and how much the memory budget has evicted so far."""
        return {
            "nodes": self._nodes.count,
            "pairs": self.method.pair_count(),
            "communities": int(np.count_nonzero(self._membership.sizes)),
            "memory_bytes": self._node_bytes() + self.method.pair_bytes(),
            "evicted_pairs": self.evicted_pairs,
            "evicted_nodes": self.evicted_nodes,
        }

    def shard_stats(self) -> list[dict[str, Any]]:
        """Each shard's `worker`, `pairs` and `state_bytes`, and its `cpu_seconds` and `sent_bytes`
        so far. One process has none."""
        if not (crew := self._context.crew):
            return []
        each = zip(crew.lines, self.method.pair_shares(), crew.usage, strict=True)
        return [{"worker": line.address, "pairs": n, **used._asdict()} for line, n, used in each]

    def close(self) -> None:
        """Let go of any shards, and of a local cluster. The labels can still be read."""
        if self._context.crew:
            self._context.crew.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint, atomically. A tracker loaded from it goes on exactly as this one."""
        checkpoint.save(path, self.state(), parts=bool(self._context.crew))

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], shards: int | Crew = 1, scheduler: str | None = None
    ) -> Self:
        """Read what `save` wrote, in this version or an earlier one, and on any shards."""
        return cls.from_state(checkpoint.load(path), shards, scheduler)

    @classmethod
    def from_state(cls, tree: Tree, shards: int | Crew = 1, scheduler: str | None = None) -> Self:
        """Rebuild a tracker from its `state()`."""
        if not {"settings", "nodes", "method"} <= tree.keys():
            raise ShoalError("this checkpoint does not hold a tracker")
        if "format" not in tree:
            first = cls(**tree["settings"])
            settings = {name: first.settings[name] for name in migration.ADDED_SETTINGS}
            settings |= tree["settings"]
            tree = migration.from_first(tree, settings, first._context, first.method)
        else:
            tree = migration.from_later(tree)
        tracker = cls(**tree["settings"] | {"shards": shards, "scheduler": scheduler})
        if lacking := tracker.settings.keys() - tree["settings"].keys():
            raise ShoalError(f"this checkpoint lacks the setting {min(lacking)!r}")
        tracker.restore(tree)
        tracker.format = checkpoint.FORMAT
        if tracker.given:
            tracker.method._init = "given"
        return tracker

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, (self.state(),)

    def _step(self, t: int, edges: Edges | Scattered) -> tuple[int, int]:
        piece: Piece | Scattered
        if isinstance(edges, Scattered):
            piece = edges
        else:
            crew = self._context.crew
            piece = Scattered.of(crew, edges) if crew else Piece(edges, self._nodes.index)
        arrived = self._nodes.admit(piece.strangers(), t)
        self._reserve()
        first, skipped = self.t is None, 0 if self.t is None else t - self.t - 1
        self.t = self._membership.t = t
        if first and self.given:
            arrived = self._nodes.occupied()
            self._nodes.last_seen[arrived] = self._membership.born[:] = t
        if len(arrived):
            self._membership.admit(arrived)
        listed, void = piece.settle()
        self._nodes.last_seen[listed] = t
        rows = piece.source, piece.target, piece.weight, piece.removed
        count, ignored = self.method.take(Contacts(t, first, skipped, arrived, *rows))
        return count, ignored + count_pairs(void, self._context)

    def _reserve(self) -> None:
        if self._nodes.capacity > len(self._membership.labels):
            for part in (self._membership, self._levels, self.method):
                part.reserve(self._nodes.capacity)

    def _enter(self, given: Partition) -> None:
        """Start from a Partition's nodes, and keep its community ids."""
        if self._context.bipartite and given.side is None:
            raise ShoalError("with bipartite, init must be a Partition that has `side`")
        targets = np.zeros(len(given), bool) if given.side is None else given.side == SIDES[1]
        slots = np.empty(len(given), np.int32)
        for side in (False, True):
            slots[targets == side] = self._nodes.enter(given.nodes[targets == side], side, -MOST_T)
        self._reserve()
        if self._nodes.count != len(slots):
            raise ShoalError("init lists a node twice")
        self._membership.enter(slots, np.asarray(given.labels))
        if (k := self.settings["k"]) and (count := len(self._membership.ids)) > k:
            raise ShoalError(f"init has {count} communities, more than k = {k}")

    def _forget_silent(self, t: int) -> _Gone:
        span = self.settings["forget_after"]
        return [] if span is None else self._drop(self._nodes.silent_since(t - span), t)

    def _node_bytes(self) -> int:
        return self._nodes.count * (NODE_BYTES + self.method.node_bytes()) + self._nodes.text_bytes

    def _fit_budget(self, t: int) -> _Gone:
        memory, gone = self.settings["memory"], []
        if len(surplus := surplus_nodes(self._nodes, self._node_bytes(), memory, t)):
            gone = self._drop(surplus, t)
            self.evicted_nodes += sum(len(ids) for ids, _ in gone)
        self.evicted_pairs += self.method.fit(max(memory - self._node_bytes(), 0))
        return gone

    def _drop(self, slots: np.ndarray, t: int) -> _Gone:
        if len(slots):
            anchored = self.method.anchored(slots)
            self._nodes.last_seen[slots[anchored]] = t
            slots = slots[~anchored]
        if not len(slots):
            return []
        gone = self._nodes.ids(slots), self._nodes.is_target(slots)
        for part in (self.method, self._membership, self._levels, self._nodes):
            part.drop(slots)
        return [gone]

    def _report(self, edges: int, ignored: int, gone: _Gone) -> Update:
        levels, nodes = self._levels, self._nodes
        slots, events = self._membership.drain()
        changed = self._partition(slots, levels.main)
        by_level = levels.drain(slots)
        if by_level is None:
            parts = self.levels()
        else:
            parts = [
                changed if index == levels.main else self._partition(slots, index)
                for index, slots in enumerate(by_level)
            ]
        nobody = self._partition(NO_SLOTS, 0)
        forgotten, sides = nobody.nodes, nobody.side
        if gone:  # Some may have come back within the same update.
            forgotten, targets = map(np.concatenate, zip(*gone, strict=True))
            slots = np.where(targets, nodes.look_up(forgotten, True), nodes.look_up(forgotten))
            forgotten = forgotten[slots < 0]
            sides = SIDES[targets[slots < 0].astype(int)] if nodes.two_modes else None
        return Update(
            *(self._membership.t, edges, changed, forgotten, events, self.parameters),
            *(levels.count, levels.main, sides, ignored, tuple(parts)),
        )

    def _find(self, ids: list[Any], side: str | None) -> np.ndarray:
        sides = list(SIDES[: 1 + self._context.bipartite])
        if side is not None and (side not in sides or not self._context.bipartite):
            raise ShoalError('side is "source" or "target", and only for a bipartite tracker')
        found = [
            self._nodes.look_up(ids, each == SIDES[1]) for each in sides if side in (None, each)
        ]
        slots = np.column_stack(found).ravel()
        return slots[slots >= 0]

    def _index(self, level: Level) -> int:
        return level_index(level, self._levels.main, self._levels.count)

    def _partition(self, slots: np.ndarray, index: int) -> Partition:
        nodes, levels = self._nodes, self._levels
        if not len(slots):
            return empty_partition(nodes.id_type, nodes.two_modes)
        labels, confidence = levels.groups(index, slots), levels.confidence(index, slots)
        return Partition(nodes.ids(slots), labels, confidence, nodes.sides(slots))
