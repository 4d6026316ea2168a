"""One shard's share of a source's lanes, and their open windows, at its site."""

from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, ExitStack
from time import monotonic
from typing import Any, NamedTuple

from shoal.cluster.crew import Site
from shoal.errors import Interrupted
from shoal.state.checkpoint import Tree
from shoal.state.parts import Part
from shoal.stream import saved, scattered
from shoal.stream.durations import TIME_LIMIT
from shoal.stream.protocols import Batch, Item, Kept, Progress, Source, reader_of
from shoal.stream.windows import Outline, Skip, Windows

GROUP = "intake"

# The sites poll for so many seconds, or edges, so that none waits long for the others.
POLL_SECONDS = 0.1
POLL_EDGES = 1 << 20

Opener = Callable[[Site], AbstractContextManager[Source]]


class Standing(NamedTuple):
    """Where a site's source has come to."""

    position: Any
    names: dict[int, tuple[str, int]]
    """Of each of its lanes."""
    progress: Progress | Interrupted | None = None
    """Its times count from when the site was asked, since each machine has a clock of its own."""
    ended: bool = False


class Intake:
    """It acts only when it is asked, so that the coordinator's picture of its lanes is true."""

    def __init__(self, site: Site, opener: Opener) -> None:
        self._site, self._resources = site, ExitStack()
        self.source = self._resources.enter_context(opener(site))
        self.windows = Windows(1)
        self._history: dict[int, int] = {}
        """For each lane that has been admitted, the last window to leave out."""
        self._waiting: dict[int, list[Batch]] = defaultdict(list)
        self._ended = False

    def open(self, position: Any) -> Standing:
        self._resources.callback(self.source.close)
        self.source.open(position)
        return self._standing()

    def close(self) -> None:
        self._resources.close()

    def poll(self, held: Collection[int]) -> tuple[list[Item], Standing, Outline]:
        """The batches of a lane that has yet to be admitted wait for `add`."""
        started, source, lanes = monotonic(), self.source, set(self.source.lanes())
        items: list[Item] = []
        source.hold(lanes.intersection(held))
        if self._ended:  # The others go on, and need wait for it no more.
            for lane in lanes & self.windows.lanes.keys():
                self.windows.skip(Skip(lane, 0, TIME_LIMIT // self.windows.size))
        edges, reading = 0, not self._ended and bool(lanes.difference(held))
        while reading and edges < POLL_EDGES and monotonic() < started + POLL_SECONDS:
            if (polled := source.poll()) is None:
                self._ended = not items
                break
            for item in polled:
                edges += len(item.time) if isinstance(item, Batch) else 0
                items.append(self._keep(item) if isinstance(item, Batch) else item)
        progress = self._progress(started)
        return items, self._standing()._replace(progress=progress), self.windows.outline()

    def add(self, lane: int, history: int) -> tuple[int, Outline]:
        """Take a lane's batches from now on. Counts the edges left out of those that waited."""
        self._history[lane] = history
        skipped = sum(self.windows.add(batch, history) for batch in self._waiting.pop(lane, ()))
        return skipped, self.windows.outline()

    def ask_source(self, method: str, *given: Any) -> Any:
        return getattr(self.source, method)(*given)

    def begin(self, windows: Windows) -> None:
        self.windows = windows

    def change(self, method: Callable[..., None], *given: Any) -> Outline:
        method(self.windows, *given)
        return self.windows.outline()

    def release(self, window: int) -> None:
        """Hand a closed window's edges over, as this site's piece of a snapshot."""
        lanes = self.windows.take_first().by_lane() if window in self.windows.open else {}
        self._site.held[scattered.GROUP].keep(lanes)

    def part(self) -> Tree:
        return self.windows.state()

    def restore(self, parts: list[Part]) -> Outline:
        """Take this site's lanes from each part. A count of late edges goes with the first lane."""
        index, count = self._site.index, self._site.crew.count
        for part in parts:
            saved.checked(tree := part(), saved.Windows, "open windows")
            lanes = [each for each in tree["lanes"] if reader_of(each["number"], count) == index]
            piles = [
                {
                    "window": pile["window"],
                    "lanes": [own for own in pile["lanes"] if reader_of(own[0], count) == index],
                    "late": pile["late"] * (reader_of(pile["lanes"][0][0], count) == index),
                }
                for pile in tree["open"]
            ]
            self.windows.enter({"lanes": lanes, "open": [p for p in piles if p["lanes"]]})
        return self.windows.outline()

    def _keep(self, batch: Batch) -> Kept:
        if batch.lane not in self._history:
            self._waiting[batch.lane].append(batch)
            return Kept(batch.lane, batch.size)
        return Kept(batch.lane, batch.size, self.windows.add(batch, self._history[batch.lane]))

    def _progress(self, since: float) -> Progress | Interrupted | None:
        try:
            progress = self.source.progress()
        except Interrupted as error:
            return error
        if progress is None:
            return None
        return Progress(progress.lag, {n: time - since for n, time in progress.read_until.items()})

    def _standing(self) -> Standing:
        names = {lane: self.source.name(lane) for lane in self.source.lanes()}
        return Standing(self.source.position(), names, ended=self._ended)
