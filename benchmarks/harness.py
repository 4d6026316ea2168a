"""What every benchmark shares: a row of results, the stopwatch and tables."""

import os
import resource
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

DATA = Path(os.environ.get("SHOAL_DATA", Path(__file__).parents[2] / "shared" / "data"))
"""The folder of public data sets, which are not ours to ship."""


class Row(NamedTuple):
    """shoal's time for some work beside another's, and a note on the results."""

    name: str
    seconds: float
    peer: str
    peer_seconds: float
    quality: str = ""


def timed[T](work: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """The least wall-clock time of some calls, and the last result. Warm up before calling."""
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - start)
    return best, result


def peak_megabytes() -> float:
    """The most memory that this process, or any one child, has held so far."""
    peaks = (
        resource.getrusage(who).ru_maxrss
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    return max(peaks) / (2**20 if sys.platform == "darwin" else 2**10)


def line(cells: Iterable[object]) -> str:
    """One row of a Markdown table."""
    return f"| {' | '.join(map(str, cells))} |"


def table(header: str, rows: Iterable[Iterable[object]] = ()) -> str:
    """A Markdown table. Semicolons separate the header's cells."""
    names = header.split(";")
    return "\n".join(map(line, [names, ["---"] * len(names), *rows]))
