"""The one way to the ties. Work on them is a function of a `Shard`, sent to where that is."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import numpy as np

from shoal.algorithms.arrays import put
from shoal.algorithms.scratch import scratch
from shoal.algorithms.threads import each
from shoal.auto.arena import Arena
from shoal.auto.frozen import Frozen, interleaved
from shoal.auto.snapshot import Snapshot, by_node
from shoal.errors import ShoalError
from shoal.state.index import NO_SLOTS
from shoal.state.method import Contacts
from shoal.state.stored import Tree

type Work[T] = Callable[..., T]

NO_SNAPSHOT = Snapshot(NO_SLOTS, NO_SLOTS, NO_SLOTS, NO_SLOTS)


class Known(Protocol):
    """What a shard reads of every node: the `Labels` themselves, or a `Copy` of some fields."""

    beliefs: np.ndarray
    profiles: np.ndarray
    watches: np.ndarray

    @property
    def numbers(self) -> np.ndarray: ...

    @property
    def circles(self) -> np.ndarray: ...


class Answers(NamedTuple):
    """The results of the shards that own some slots, and where each one's slots were among them."""

    results: list[Any]
    places: Sequence[np.ndarray] = ()

    def joined(self, parts: Sequence[Any] = ()) -> Any:
        """The results, or these parts of them, in the order of the slots: arrays or `Frozen`s."""
        first, *others = parts = parts or self.results
        if not others:
            return first
        if isinstance(first, Frozen):
            return interleaved(parts, self.places)
        whole = scratch(sum(map(len, parts)), first.dtype)
        for part, places in zip(parts, self.places, strict=True):
            put(whole, places, part)
        return whole


class Shard:
    """Some nodes' rows, and their entries in the snapshot under way."""

    def __init__(self, known: Known, index: int = 0, count: int = 1) -> None:
        self.known, self.arena, self._share = known, Arena(), (index, count)
        self.rest()

    def rest(self) -> None:
        """Let go of the snapshot."""
        self.snapshot = NO_SNAPSHOT
        self.kinds = self.novelty = NO_SLOTS

    def ask(self, work: Work[Any], slots: np.ndarray, *columns: Any, given: Any = ()) -> Answers:
        """Have the owners of some slots do `work(shard, own slots, *own columns, *given)`."""
        return Answers([work(self, slots, *columns, *given)])

    def sort(self, contacts: Contacts, arcs: bool, lasting: bool, slots: int) -> int:
        self.snapshot = by_node(contacts, arcs, lasting, slots, *self._share)
        return len(self.snapshot.codes)

    def place(self, slots: np.ndarray, placed: bool) -> None:
        self.known.profiles["place"][slots] = np.arange(len(slots)) if placed else -1

    def run[T](self, work: Work[T], jobs: Sequence[Sequence[Any]], cost: int) -> list[T]:
        return each(lambda job: work(self, *job), jobs, cost)


class Shards:
    """One shard, in this process. `Spread` does the same with several, elsewhere."""

    def __init__(self, known: Known) -> None:
        self.shard = Shard(known)

    @property
    def rows(self) -> np.ndarray:
        """Every node's row, for its sizes."""
        return self.shard.arena.rows

    @property
    def loads(self) -> list[int]:
        """The entries of each shard."""
        return [self.shard.arena.entries]

    def reserve(self, capacity: int) -> None:
        self.shard.arena.reserve(capacity)

    def sort(self, contacts: Contacts, arcs: bool, lasting: bool, slots: int) -> int:
        """Make each shard's snapshot, and count their entries."""
        return self.shard.sort(contacts, arcs, lasting, slots)

    def ask(self, work: Work[Any], slots: np.ndarray, *columns: Any, given: Any = ()) -> Answers:
        """As `Shard.ask`. The work may read its own rows, and what is known of every node."""
        return self.shard.ask(work, slots, *columns, given=given)

    def edit(self, work: Work[Any], slots: np.ndarray | None, *given: Any) -> list[Any]:
        """Have the owners of some slots change their rows. Without slots, each shard is asked,
        and the first item of its result must be those that it has changed."""
        return [work(self.shard, *given) if slots is None else work(self.shard, slots, *given)]

    def run[T](
        self, work: Work[T], jobs: Sequence[Sequence[Any]], costs: Sequence[float]
    ) -> list[T]:
        """Do `work(shard, *job)` for each job, side by side and anywhere. It changes nothing, and
        may `ask` for any node's ties. The costs are in entries."""
        return self.shard.run(work, jobs, int(4 * sum(costs)))

    def job[T](self, work: Work[T], *given: Any) -> T:
        return self.run(work, [given], [1])[0]

    @contextmanager
    def placing(self, slots: np.ndarray) -> Iterator[None]:
        """A context in which these nodes have their places, for `Reader.reviewed_ties`."""
        self._place(slots, True)
        yield
        self._place(slots, False)

    def state(self) -> Tree:
        return self.shard.arena.state()

    def restore(self, tree: Tree) -> None:
        """Take the rows of one shard, or the parts that several have written."""
        if "parts" in tree:
            for part in parts_of(tree):
                self.shard.arena.enter(part())
        else:
            self.shard.arena.restore(tree)

    def _place(self, slots: np.ndarray, placed: bool) -> None:
        self.shard.place(slots, placed)


def parts_of(tree: Tree) -> Any:
    if odd := sorted(tree.keys() - {"parts"}):
        raise ShoalError(f"this checkpoint has an unknown field {odd[0]!r} of Ties")
    return tree["parts"]
