"""One graph of a stream: its open windows, its tracker, and when it last heard from each lane."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from shoal.state.checkpoint import Tree
from shoal.stream.durations import SECOND
from shoal.stream.protocols import Progress
from shoal.stream.windows import NO_WINDOW, Skip, Windows

if TYPE_CHECKING:
    from shoal.stream.tracker import Tracker


@dataclass(slots=True)
class Graph:
    windows: Windows
    tracker: "Tracker"
    last: int = NO_WINDOW
    """The last window that the tracker was given."""
    heard: dict[int, float] = field(default_factory=dict)
    """The `time.monotonic()` of each lane's last edge."""

    def overdue(self, progress: Progress, since: float, idle: float) -> list[Skip]:
        """The skips that silence calls for, counting none of it before `since`.

        A lane that has been silent for `idle` seconds holds no window back. When all have been
        silent for a window's length, the last window closes too.
        """
        silence = {
            lane: progress.read_until.get(lane, since) - max(self.heard.get(lane, since), since)
            for lane in self.windows.lanes
        }
        if len(silence) > 1:  # A lane with records to read has just broken its silence.
            silence |= {lane: 0.0 for lane in silence if progress.lag.get(lane)}
        finish = min(silence.values()) >= self.windows.size / SECOND
        silent = [lane for lane, seconds in silence.items() if finish or seconds >= idle]
        return self.windows.skips_for(silent, finish) if silent else []

    def state(self) -> Tree:
        return {"windows": self.windows.state(), "tracker": self.tracker.state(), "last": self.last}

    @classmethod
    def from_state(cls, window: int, tree: Tree) -> "Graph":
        from shoal.stream.tracker import Tracker

        windows = Windows.from_state(window, tree["windows"])
        return cls(windows, Tracker.from_state(tree["tracker"]), tree["last"])
