"""A source that is read on the shards, and its windows, as the loop sees them: without edges."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from time import monotonic
from typing import Any

from shoal.cluster.crew import Crew, Group
from shoal.errors import Interrupted, ShoalError
from shoal.state.checkpoint import Tree
from shoal.state.parts import Held
from shoal.stream.intake import GROUP, Intake, Opener, Standing
from shoal.stream.protocols import Item, Kept, Progress, Source, reader_of
from shoal.stream.scattered import Scattered
from shoal.stream.watermark import NO_WINDOW, Disorder
from shoal.stream.windows import Outline, Skip, Windows, parts_of


class SpreadSource(Source):
    """Each site opens its own share. `join` makes one position of theirs, from which any number
    of them can go on. Its graph must have the windows that `new_windows` makes."""

    def __init__(self, crew: Crew, opener: Opener, join: Callable[[list[Any]], Any] = list) -> None:
        self._group, self._join = crew.start(GROUP, Intake, opener), join
        self._standings: list[Standing] = []
        self._windows: SpreadWindows | None = None
        self._held: Collection[int] = ()
        self._asked_at = 0.0

    def new_windows(self, size: int, *, disorder: Disorder, timed: bool, base: int) -> Windows:
        self._windows = SpreadWindows(self._group, size, disorder, timed, base)
        return self._windows

    def open(self, position: Any) -> None:
        self._standings = self._group.each(Intake.open, position)

    def poll(self) -> list[Item] | None:
        self._asked_at = monotonic()
        polled, standings, outlines = zip(*self._group.each(Intake.poll, self._held), strict=True)
        ending = [now for was, now in zip(self._standings, standings, strict=True) if was.ended]
        self._standings = list(standings)
        if self._windows is not None:
            self._windows.note(dict(enumerate(outlines)))
        if all(standing.ended for standing in standings):
            return None
        # A lane that has ended has moved on, so windows may have closed.
        items = [Kept(lane, 0) for standing in ending for lane in standing.names]
        return [*items, *(item for own in polled for item in own)]

    def position(self) -> Any:
        return self._join([standing.position for standing in self._standings])

    def lanes(self) -> Collection[int]:
        return sorted(lane for standing in self._standings for lane in standing.names)

    def has_dropped(self, lane: int) -> bool:
        return bool(self._group.ask(Intake.ask_source, {0: ("has_dropped", lane)})[0])

    def name(self, lane: int) -> tuple[str, int]:
        return self._standings[reader_of(lane, len(self._standings))].names[lane]

    def hold(self, lanes: Collection[int]) -> None:
        self._held = lanes

    def progress(self) -> Progress | None:
        whole = Progress({}, {})
        for _, _, progress, _ in self._standings:
            if isinstance(progress, Interrupted):
                raise progress.with_traceback(None)
            if progress is None:
                return None
            whole.lag.update(progress.lag)
            whole.read_until.update((n, self._asked_at + t) for n, t in progress.read_until.items())
        return whole

    def confirm(self) -> None:
        self._group.each(Intake.ask_source, "confirm")

    def acknowledge(self) -> None:
        self._group.each(Intake.ask_source, "acknowledge")

    def close(self) -> None:
        with suppress(ShoalError):  # A site that is released closes by itself.
            self._group.each(Intake.close)


class SpreadWindows(Windows):
    """It has the lanes' marks and the windows' sizes, as the sites last gave them."""

    def __init__(self, group: Group, size: int, disorder: Disorder, timed: bool, base: int) -> None:
        super().__init__(size, (), disorder, timed, base)
        self._group, self._admitted = group, set[int]()
        self._outlines: dict[int, Outline] = {}
        group.post(Intake.begin, Windows(size, (), disorder, timed, base))

    def note(self, outlines: dict[int, Outline]) -> None:
        self._outlines |= outlines
        each = self._outlines.values()
        self.lanes = dict(sorted(lane for outline in each for lane in outline.lanes.items()))
        self.open = dict.fromkeys(number for outline in each for number in outline.open)
        piles = [pile for outline in each for pile in outline.open.values()]
        held = sum(lane.held_edges for lane in self.lanes.values())
        self.waiting_edges = held + sum(edges for edges, _, _ in piles)
        self.waiting_text = sum(text for _, text, _ in piles)

    def add(self, batch: Any, history: int = NO_WINDOW) -> int:
        """The site has added a `Kept` batch, unless its lane is new."""
        if batch.lane in self._admitted:
            return int(batch.skipped)
        self._admitted.add(batch.lane)
        site = reader_of(batch.lane, self._group.crew.count)
        [(skipped, outline)] = self._group.ask(Intake.add, {site: (batch.lane, history)})
        self.note({site: outline})
        return int(skipped)

    def skip(self, skip: Skip) -> None:
        self._change({reader_of(skip.lane, self._group.crew.count): (Windows.skip, skip)})

    def expect(self, skips: Iterable[Skip]) -> None:
        count, skips = self._group.crew.count, list(skips)
        owned = ([s for s in skips if reader_of(s.lane, count) == site] for site in range(count))
        self._change({site: (Windows.expect, own) for site, own in enumerate(owned)})

    def drop_lane(self, number: int, front: int) -> None:
        self._change(
            {reader_of(number, self._group.crew.count): (Windows.drop_lane, number, front)}
        )

    def closed(self) -> Iterator[tuple[int, Any, int]]:
        passed = self.floor()
        for number in sorted(number for number in self.open if number < passed):
            piles = [each.open.pop(number, (0, 0, 0)) for each in self._outlines.values()]
            edges, text, late = map(sum, zip(*piles, strict=True))
            self._group.post(Intake.release, number)
            del self.open[number]
            self.waiting_edges -= edges
            self.waiting_text -= text
            yield number, Scattered(self._group.crew, edges), late

    def state(self) -> Tree:
        return {"base": self.base, "parts": Held(self._group, Intake.part)}

    def restore(self, tree: Tree) -> None:
        self.note(dict(enumerate(self._group.each(Intake.restore, parts_of(tree)))))

    def _change(self, changes: dict[int, tuple[Any, ...]]) -> None:
        self.note(dict(zip(changes, self._group.ask(Intake.change, changes), strict=True)))
