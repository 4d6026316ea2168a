"""One graph of a stream: its open windows, its tracker, and what its readers have been told."""

import zlib
from dataclasses import dataclass, field, replace

import numpy as np

from shoal.state.checkpoint import Tree
from shoal.state.partition import Partition, empty_partition
from shoal.stream.protocols import Levels
from shoal.stream.rules import Level, Rules
from shoal.stream.tracker import Tracker
from shoal.stream.update import Update
from shoal.stream.watermark import NO_WINDOW
from shoal.stream.windows import Windows

_PLAIN = ("last", "history", "levels", "digest", "owes")

Name = tuple[str | None, str]
"""A node's side and id."""


@dataclass(slots=True)
class Graph:
    windows: Windows
    tracker: Tracker
    last: int = NO_WINDOW
    """The last window that the tracker was given."""
    history: int = NO_WINDOW
    """The last window that the tracker had seen before the stream began."""
    levels: int = 0
    """How many levels the last update had."""
    digest: int = 0
    """A checksum of all changes of labels. It tells whether a replay agrees with the output."""
    owes: bool = False
    """Whether readers may lack labels, or hold stale ones."""
    unsent: list[Name] = field(default_factory=list)
    """The nodes that were forgotten in a replay that does not agree."""
    heard: dict[int, float] = field(default_factory=dict)
    """The `time.monotonic()` of each lane's last edge."""
    waiting: tuple[int, float] | None = None
    """The first window that is not passed, and since when edges have waited for it."""

    @classmethod
    def new(cls, rules: Rules, base: int) -> Graph:
        tracker = rules.new_tracker()
        graph = cls(_windows(rules, tracker, base), tracker)
        if rules.backfilled and tracker.t is not None:
            graph.last = graph.history = tracker.t
            graph.owes = True
        return graph

    def changes(self, update: Update, level: Level) -> Levels:
        """The labels that an update has changed."""
        if level == "main":
            return ((None, update.changed),)
        if level != "all":
            return ((None, update.changed_at(level)),)
        return self._with_ended([update.changed_at(n) for n in range(update.levels)])

    def labels(self, level: Level) -> Levels:
        """Every label."""
        if level == "all":
            return self._with_ended(self.tracker.levels())
        return ((None, self.tracker.partition(level)),)

    def note(self, changes: Levels, update: Update) -> None:
        """Add an update to the digest."""
        for level, labels in changes:
            if len(labels):
                self.mix(f"{level}{_text(labels.nodes)}")
                self.digest = zlib.crc32(labels.labels.astype("<i8").tobytes(), self.digest)
        self.mix(_text(update.forgotten))

    def mix(self, text: str) -> None:
        self.digest = zlib.crc32(text.encode(), self.digest)

    def withhold(self, update: Update) -> None:
        """Keep an update's forgotten nodes, in case that readers were never told of them."""
        self.unsent += _names(update.forgotten, update.forgotten_side)

    def settled(self, update: Update) -> Update:
        """The update, with all the nodes that readers must drop."""
        self.owes = False
        if not self.unsent:
            return update
        self.withhold(update)
        return self._forgetting(update, still_known=set(self._known()))

    def farewell(self) -> Update:
        """An update that forgets every node."""
        self.unsent += self._known()
        nobody, parameters = empty_partition(np.int64), self.tracker.parameters
        update = Update(self.last + 1, 0, nobody, nobody.nodes, (), parameters, max(self.levels, 1))
        return self._forgetting(update, still_known=set())

    def state(self) -> Tree:
        parts = {"windows": self.windows.state(), "tracker": self.tracker.state()}
        return parts | {name: getattr(self, name) for name in (*_PLAIN, "unsent")}

    @classmethod
    def from_state(cls, rules: Rules, tree: Tree) -> Graph:
        tracker = Tracker.from_state(tree["tracker"], rules.crew or 1)
        rules.adjust(tracker)
        windows = _windows(rules, tracker, tree["windows"]["base"])
        windows.restore(tree["windows"])
        unsent = [(side, node) for side, node in tree["unsent"]]
        return cls(windows, tracker, unsent=unsent, **{name: tree[name] for name in _PLAIN})

    def _known(self) -> list[Name]:
        known = self.tracker.partition()
        return _names(known.nodes, known.side)

    def _forgetting(self, update: Update, still_known: set[Name]) -> Update:
        gone = [name for name in dict.fromkeys(self.unsent) if name not in still_known]
        side, ids = (np.array([name[part] for name in gone], object) for part in (0, 1))
        self.unsent, sided = [], self.tracker.settings["bipartite"]
        return replace(update, forgotten=ids, forgotten_side=side if sided else None)

    def _with_ended(self, levels: list[Partition]) -> Levels:
        if len(levels) < self.levels:
            known = self.tracker.partition()
            none = np.full(len(known), -1), np.full(len(known), np.nan, np.float32)
            ended = Partition(known.nodes, *none, known.side)
            levels = levels + [ended] * (self.levels - len(levels))
        return tuple(enumerate(levels))


def _windows(rules: Rules, tracker: Tracker, base: int) -> Windows:
    timed = bool(tracker.settings["lasting"])
    return rules.new_windows(rules.window, disorder=rules.disorder, timed=timed, base=base)


def _names(ids: np.ndarray, sides: np.ndarray | None) -> list[Name]:
    each = [None] * len(ids) if sides is None else sides.tolist()
    return list(zip(each, map(str, ids.tolist()), strict=True))


def _text(ids: np.ndarray) -> str:
    """The same for an integer and for its digits, which are one node."""
    return "\n".join(map(str, ids.tolist()))
