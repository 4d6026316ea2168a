"""What the loop asks of the outside: a source of edges, and sinks for what comes of them.

A checkpoint holds the `position()` of the source and of each sink. After a restart each gets
its own back in `open`. The source goes on from there, so the snapshots since the checkpoint are
made again. A plain sink, such as a file, cuts itself back to its position and is given them
again. A `TransactionalSink` cannot take output back, and is not given what it has committed.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from shoal.state.partition import Partition

if TYPE_CHECKING:  # Reading and writing files does not wait for numba.
    from shoal.stream.tracker import Tracker
    from shoal.stream.update import Update


# A lane's number is its topic's times this, plus its partition's.
TOPIC_LANES = 1 << 20


def reader_of(lane: int, shards: int) -> int:
    """The shard that reads a lane."""
    return sum(divmod(lane, TOPIC_LANES)) % shards


class Batch(NamedTuple):
    """Edges in the order of their arrival, as aligned columns. It may span many windows."""

    time: np.ndarray
    """Microseconds since the Unix epoch, as int64."""
    source: Any
    """Ids, as in `Edges`: an int64 NumPy array or an Arrow string array, without nulls."""
    target: Any
    lane: int = 0
    """The ordered part of the source that they came by: for Kafka, the partition."""
    key: str | None = None
    """The graph that they belong to, when there are several."""
    weight: np.ndarray | None = None
    removed: np.ndarray | None = None
    """As in `Edges`."""
    records: np.ndarray | None = None
    """The rows at which the source's records start. By default each row is a record."""

    @property
    def size(self) -> int:
        """Its records."""
        return len(self.time if self.records is None else self.records)

    def take(self, rows: np.ndarray) -> Batch:
        """Some of the rows, given in ascending order."""
        columns = {
            name: column.take(rows)
            for name in ("time", "source", "target", "weight", "removed")
            if (column := getattr(self, name)) is not None
        }
        if self.records is not None:
            starts = np.unique(np.searchsorted(rows, self.records))
            columns["records"] = starts[starts < len(rows)]
        return self._replace(**columns)


class Kept(NamedTuple):
    """A batch of so many records that stays on the shard that read it."""

    lane: int
    size: int
    skipped: int = 0
    """Its edges that were left out, as in `Windows.add`."""
    key: None = None


class Ended(NamedTuple):
    """A graph has been silent for so long that all its nodes are forgotten."""

    key: str


class Rejected(NamedTuple):
    """A record that is not edges."""

    lane: int
    offset: int
    reason: str
    value: bytes | None
    key: bytes | None = None
    topic: str = ""
    partition: int = 0


Item = Batch | Kept | Rejected | Ended

Levels = tuple[tuple[int | None, Partition], ...]
"""Labels with the number of their level, which is None unless every level is written."""


class Snapshot(NamedTuple):
    """What came of one window."""

    time: int | float
    """The start of the window, in seconds since the Unix epoch; an integer when it is whole."""
    update: Update
    labels: Partition
    """The labels to write: those that changed, all or none, as `emit` has it."""
    late: int = 0
    """The edges that joined this window because their own had closed."""
    key: str | None = None
    seconds: float = 0.0
    """How long the tracker took. It differs between runs, so it is no part of the output."""
    levels: Levels = ()
    """When every level is written, `labels` for each. One that has ended is -1 throughout."""
    changes: Levels = ()
    """The labels that a reader does not have yet, whatever `emit` is."""
    complete: bool = False
    """Whether every label is written, because earlier ones cannot be relied on."""
    tracker: Tracker | None = None
    """The tracker that made it, as it is during `write`."""
    level: int | None = None
    """The level of `labels`, when a single one is written and it is not the main one."""

    def by_level(self) -> Levels:
        return self.levels or ((None, self.labels),)


class Progress(NamedTuple):
    """How far a live source has read."""

    lag: dict[int, int]
    """For every lane, the records still to read."""
    read_until: dict[int, float]
    """For each lane, a `time.monotonic()` such that all that had arrived by then has been read."""


class Source(ABC):
    """Where edges come from. One that has an end needs only `open`, `poll` and `position`."""

    @abstractmethod
    def open(self, position: Any) -> None:
        """Go to what `position()` once returned, or to the start if given None."""

    @abstractmethod
    def poll(self) -> Iterable[Item] | None:
        """What is next: possibly nothing, after a short wait, and None at the end."""

    @abstractmethod
    def position(self) -> Any:
        """A JSON value that says how much `poll` has returned."""

    def lanes(self) -> Collection[int]:
        """The lanes that a window must wait for."""
        return (0,)

    def has_dropped(self, lane: int) -> bool:
        """Whether a lane of an earlier run will never be read again."""
        return False

    def name(self, lane: int) -> tuple[str, int]:
        """A lane's topic and partition, for people."""
        return "", lane

    def hold(self, lanes: Collection[int]) -> None:  # noqa: B027
        """Stop reading these lanes, which are too far ahead, and read all the others."""

    def progress(self) -> Progress | None:
        """None unless the source is live. Raises `Interrupted` while it cannot be reached."""
        return None

    def confirm(self) -> None:  # noqa: B027
        """Raise if what was read may have come from elsewhere. It is called before a commit."""

    def acknowledge(self) -> None:  # noqa: B027
        """Learn that all up to `position()` is in a checkpoint."""

    def close(self) -> None:  # noqa: B027
        """Let go of files and connections."""


class Sink:
    """Where results go. A sink overrides what it needs."""

    def open(self, position: Any) -> None:
        """Go back to what `position()` once returned, or start afresh if given None."""

    def write(self, snapshot: Snapshot) -> None:
        """Take a snapshot. Those of one graph come in order of time."""

    def reject(self, record: Rejected) -> None:
        """Take a malformed record."""

    def flush(self) -> None:
        """Let readers see what was written. Called up to about ten times a second."""

    def position(self) -> Any:
        """Make what was written durable, and return a JSON value that says how much it is."""
        return None

    def close(self, complete: bool) -> None:
        """End the output: `complete` is False after a failure or an interruption."""


class TransactionalSink(Sink, ABC):
    """A sink that publishes its output together with a mark of how far it has come."""

    @abstractmethod
    def mark(self, position: Any) -> str | None:
        """The last mark committed. It is final once `open` has fenced whoever wrote it."""

    def pieces(self, snapshot: Snapshot) -> Iterable[Any]:
        """What a snapshot is written as. A replay gives the same pieces."""
        return (snapshot,)

    def add(self, piece: Any) -> None:
        """Take one of the pieces."""
        self.write(piece)

    def full(self) -> bool:
        """Whether a transaction should take no more."""
        return False

    @abstractmethod
    def commit(self, mark: str) -> None:
        """Publish all that was written since the last commit, with the mark, or none of it."""
