"""What a tracker says about one snapshot."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shoal.state.events import Event
from shoal.state.levels import Level, level_index
from shoal.state.partition import Partition

__all__ = ["Event", "Update"]


@dataclass(frozen=True, slots=True)
class Update:
    """The result of `Tracker.update`."""

    t: int
    """The snapshot's number."""
    edges: int
    """Its distinct edges, self-loops aside. Of lasting edges, those that began or ended."""
    changed: Partition
    """The nodes that are new or have moved, at the main level."""
    forgotten: np.ndarray
    """The ids of the nodes that were dropped."""
    events: tuple[Event, ...]
    """Births, deaths, merges and splits, at the main level."""
    parameters: dict[str, Any]
    """The current estimates, as plain numbers and lists: `P` and `Q` (2 x 2), `drift`, ..."""
    levels: int = 1
    """How many levels there are now."""
    main: int = 0
    """The main one's number, counting from the finest."""
    forgotten_side: np.ndarray | None = None
    ignored: int = 0
    """Changes to lasting edges that added what was there, or removed what was not."""
    by_level: tuple[Partition, ...] = field(default=(), repr=False)

    def changed_at(self, level: Level) -> Partition:
        """The nodes that are new or have moved at a level. When levels come or go, that is every
        node, except for "main"."""
        index = level_index(level, self.main, self.levels)
        return self.changed if level == "main" or not self.by_level else self.by_level[index]
