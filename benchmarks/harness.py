"""What every benchmark row shares: its result, and the stopwatch."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

T = TypeVar("T")

DATA = Path(os.environ.get("SHOAL_DATA", Path(__file__).parents[2] / "shared" / "data"))
"""The folder of public data sets, which are not ours to ship."""


class Row(NamedTuple):
    """One comparison. `ratio` must be at least `target`, or at most it if `at_most`."""

    name: str
    seconds: float
    peer: str
    peer_seconds: float
    ratio: float
    target: float
    at_most: bool = False
    quality: str = ""
    quality_holds: bool = True

    @property
    def holds(self) -> bool:
        within = self.ratio <= self.target if self.at_most else self.ratio >= self.target
        return within and self.quality_holds


def timed(work: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """The least wall-clock time of some calls, and the last result. Warm up before calling."""
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - start)
    return best, result
