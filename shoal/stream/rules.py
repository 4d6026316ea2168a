"""How a stream is cut, and what is written of it."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING, Literal

from shoal.cluster.crew import Crew
from shoal.state.edges import Edges
from shoal.stream.durations import SECOND, to_seconds
from shoal.stream.watermark import Disorder
from shoal.stream.windows import Windows

if TYPE_CHECKING:
    from shoal.stream.tracker import Tracker

Emit = Literal["changes", "all", "final"]
Level = Literal["main", "finest", "all"] | int


@dataclass(frozen=True, slots=True)
class Rules:
    """Lengths are in microseconds."""

    window: int
    new_tracker: Callable[[], Tracker]
    emit: Emit = "changes"
    level: Level = "main"
    start_of: Callable[[int], int] | None = None
    """When a window starts, given its number, if that is not the number times the length."""
    disorder: Disorder = Disorder()
    by_key: bool = False
    idle: int | None = None
    """The silence after which a lane holds no window back."""
    backfilled: bool = False
    """Whether `new_tracker` has a past, which the source may repeat and the sinks have not seen."""
    adjust: Callable[[Tracker], None] = lambda tracker: None
    """Gives a tracker from a checkpoint those settings that may have changed since."""
    crew: Crew | None = None
    """The shards onto which a checkpoint's tracker is loaded."""
    new_windows: Callable[..., Windows] = Windows
    check: Callable[[Edges], None] = lambda edges: None
    """Raises if a window's edges show that a setting is missing."""
    output: str = ""
    """Names what the results are written to. When it changes, all labels are written once."""
    open_windows: int = 1_000
    """Past this many open windows, or the next many edges in them, leading lanes wait."""
    waiting_edges: int = 20_000_000
    window_edges: float = inf
    """The edges that may wait beyond those, which only a window without end would bring."""
    window_bytes: float = inf
    """The text of ids that may wait. Leading lanes wait from a quarter of it."""
    checkpoint_every: int = 30 * SECOND

    def start(self, number: int) -> int | float:
        """The start of a window, in seconds since the Unix epoch."""
        return to_seconds(self.start_of(number) if self.start_of else number * self.window)
