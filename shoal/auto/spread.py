"""Several shards, each at a site of its own. The coordinator keeps the sizes of their rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shoal.algorithms.arrays import put
from shoal.auto.arena import Arena, cut
from shoal.auto.copies import Copy, News, news_of
from shoal.auto.labels import Labels
from shoal.auto.rows import ROW
from shoal.auto.shards import Answers, Shard, Shards, Work, parts_of
from shoal.cluster.crew import Crew, Group, Site
from shoal.cluster.owners import by_owner
from shoal.state.index import NO_SLOTS
from shoal.state.method import Contacts
from shoal.state.parts import Held, Part
from shoal.state.stored import Tree, grown

GROUP = "shard"


class Remote(Shard):
    """A shard at its site."""

    def __init__(self, site: Site) -> None:
        self.copy = Copy()
        super().__init__(self.copy, site.index, site.crew.count)
        self._site, self._peers = site, Group(site.crew, GROUP)
        self._arriving: list[Tree] = []

    @property
    def nbytes(self) -> int:
        return self.arena.nbytes + self.copy.nbytes

    def ask(self, work: Work[Any], slots: np.ndarray, *columns: Any, given: Any = ()) -> Answers:
        return _ask_owners(self._peers, work, slots, columns, given)

    def reserve(self, capacity: int) -> None:
        self.arena.reserve(capacity)
        self.copy.reserve(capacity)

    def learn(self, news: News) -> None:
        self.copy.learn(news)

    def sort_received(self, *given: Any) -> int:
        source, target, _, weight, removed = self._site.held["edges"].received()
        return self.sort(Contacts(0, False, 0, NO_SLOTS, source, target, weight, removed), *given)

    def edit(self, work: Work[Any], slots: np.ndarray | None, *given: Any) -> tuple[Any, ...]:
        """The work's result, its rows, and the length of all."""
        result = work(self, *given) if slots is None else work(self, slots, *given)
        rows = self.arena.rows.take(result[0] if slots is None else slots)
        return result, rows, self.arena.entries

    def part(self) -> Tree:
        return self.arena.part()

    def deal(self, parts: list[Part]) -> None:
        """Read some parts of a checkpoint, and send their rows to their owners."""
        for part in parts:
            _deal(self._peers, part())

    def receive(self, part: Tree) -> None:
        self._arriving.append(part)

    def enter(self) -> tuple[np.ndarray]:
        while self._arriving:
            self.arena.enter(self._arriving.pop())
        return (self.arena.slots(),)


class Spread(Shards):
    def __init__(self, labels: Labels, crew: Crew) -> None:
        self._labels, self._group, labels.stale = labels, crew.start(GROUP, Remote), {}
        self._rows, self._turn = np.zeros(0, ROW), 0
        self._loads = [0] * crew.count

    @property
    def rows(self) -> np.ndarray:
        return self._rows

    @property
    def loads(self) -> list[int]:
        return self._loads

    def reserve(self, capacity: int) -> None:
        self._rows = grown(self._rows, capacity)
        self._group.post(Remote.reserve, capacity)

    def sort(self, contacts: Contacts, arcs: bool, lasting: bool, slots: int) -> int:
        """The shards have been sent the contacts."""
        return sum(self._group.each(Remote.sort_received, arcs, lasting, slots))

    def ask(self, work: Work[Any], slots: np.ndarray, *columns: Any, given: Any = ()) -> Answers:
        return _ask_owners(self._informed(), work, slots, columns, given)

    def edit(self, work: Work[Any], slots: np.ndarray | None, *given: Any) -> list[Any]:
        count = self._group.crew.count
        owned = [None] * count if slots is None else [slots[own] for own in by_owner(slots, count)]
        asked = {index: (work, own, *given) for index, own in enumerate(owned)}
        results, rows, loads = zip(*self._group.ask(Remote.edit, asked), strict=True)
        for result, own, found in zip(results, owned, rows, strict=True):
            put(self._rows, result[0] if own is None else own, found)
        self._loads = list(loads)
        return list(results)

    def run[T](
        self, work: Work[T], jobs: Sequence[Sequence[Any]], costs: Sequence[float]
    ) -> list[T]:
        """The largest job goes first, to the shard with the least; among equals they take turns."""
        crew = self._informed().crew
        crew.ask({})  # A job asks the other shards, so all must have their news by then.
        loads, chosen = np.zeros(crew.count), dict[int, list[int]]()
        for job in np.argsort(np.negative(costs), kind="stable").tolist():
            self._turn += 1 + int(np.roll(loads, -self._turn - 1).argmin())
            self._turn %= crew.count
            loads[self._turn] += costs[job]
            chosen.setdefault(self._turn, []).append(job)
        asked = {n: (work, [jobs[job] for job in own], int(loads[n])) for n, own in chosen.items()}
        done = zip(chosen.values(), self._group.ask(Shard.run, asked), strict=True)
        results = {job: each for own, found in done for job, each in zip(own, found, strict=True)}
        return [results[job] for job in range(len(jobs))]

    def state(self) -> Tree:
        return {"parts": Held(self._group, Remote.part)}

    def restore(self, tree: Tree) -> None:
        if "parts" in tree:
            parts, count = list(parts_of(tree)), self._group.crew.count
            self._group.ask(Remote.deal, {index: [parts[index::count]] for index in range(count)})
        else:
            (whole := Arena()).restore(tree)
            _deal(self._group, whole.part())
        self.edit(Remote.enter, None)

    def _place(self, slots: np.ndarray, placed: bool) -> None:
        self._group.post(Shard.place, slots, placed)

    def _informed(self) -> Group:
        if news := news_of(self._labels):
            self._group.post(Remote.learn, news)
        return self._group


def _ask_owners(
    group: Group, work: Work[Any], slots: np.ndarray, columns: Sequence[np.ndarray], given: Any
) -> Answers:
    owned = enumerate(by_owner(slots, group.crew.count))
    places = {index: own for index, own in owned if len(own)} or {0: NO_SLOTS}
    asked = {
        index: (*(column.take(own) for column in (slots, *columns)), *given)
        for index, own in places.items()
    }
    return Answers(group.ask(work, asked), list(places.values()))


def _deal(group: Group, part: Tree) -> None:
    for index, own in enumerate(by_owner(part["slots"], group.crew.count)):
        if len(own):
            group.ask(Remote.receive, {index: [cut(part, own)]})
