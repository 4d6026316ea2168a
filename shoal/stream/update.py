"""What a tracker says about one snapshot."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shoal.state.membership import Event
from shoal.state.partition import Partition

__all__ = ["Event", "Update"]


@dataclass(frozen=True, slots=True)
class Update:
    """The result of `Tracker.update`."""

    t: int
    """The snapshot's number."""
    edges: int
    """Its distinct edges, self-loops aside."""
    changed: Partition
    """The nodes that are new or have moved."""
    forgotten: np.ndarray
    """The ids of the nodes that were dropped."""
    events: tuple[Event, ...]
    """Births, deaths, merges and splits."""
    parameters: dict[str, Any]
    """The current estimates, as plain numbers and lists: `P` and `Q` (2 x 2), `drift`, ..."""
