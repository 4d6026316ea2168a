"""The last minutes of the daemon's throughput and lag, read off its own metrics."""

import time
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from prometheus_client import CollectorRegistry

from shoal.stream.loop import BACKLOG_RECORDS

# Ten minutes, at the pace at which the live page refreshes.
EVERY_SECONDS = 2.0
SAMPLES = 300
# Edges are counted in bursts, as windows close, so a rate spans this many rises of the count.
RISES = 5
# Bad records are mentioned for this many samples, and edges that wait after this many.
RECENT_SAMPLES = 30
PATIENT_SAMPLES = 5


class Sample(NamedTuple):
    time: float
    throughput: float
    lag: float | None
    """None while the source has not said."""
    edges: int
    rejected: int
    waiting: int


class Pulse:
    """One thread calls `sample` as often as it likes; any thread may read the rest."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self.samples: list[Sample] = []
        self._registry = registry
        self._rises: list[tuple[float, float]] = []
        self._rejected_at_rise = 0
        self._due = 0.0

    def sample(self) -> None:
        now = time.monotonic()
        if now < self._due:
            return
        self._due = now + EVERY_SECONDS
        totals: dict[str, float] = defaultdict(float)
        for metric in self._registry.collect():
            for sample in metric.samples:
                totals[sample.name.removeprefix("shoal_")] += sample.value
        edges, rejected = int(totals["edges_total"]), int(totals["bad_records_total"])
        if not self._rises or edges > self._rises[-1][1]:
            self._rises = [*self._rises, (now, edges)][-RISES:]
            self._rejected_at_rise = rejected if edges else 0
        figures = totals.get("consumer_lag"), edges, rejected, int(totals["waiting_edges"])
        newest = Sample(time.time(), rate(self._rises, now), *figures)
        self.samples = [*self.samples, newest][-SAMPLES:]

    def troubles(self, rejection: str | None) -> list[str]:
        """What keeps records from the page of a daemon that is ready, given why one was bad."""
        if not (samples := self.samples[-RECENT_SAMPLES:]):
            return []
        now, found = samples[-1], []
        if (unused := now.rejected - self._rejected_at_rise) and not now.waiting:
            since = " since the last snapshot" if now.edges else ""
            found.append(f"every record{since} was rejected ({unused:,}); the last: {rejection}")
        elif recent := now.rejected - samples[0].rejected:
            found.append(f"records were rejected lately ({recent:,}); the last: {rejection}")
        if now.lag and now.lag > BACKLOG_RECORDS:
            found.append(f"behind: {now.lag:,.0f} records wait to be read")
        quiet = len(samples) > PATIENT_SAMPLES and samples[-1 - PATIENT_SAMPLES].edges == now.edges
        if now.waiting and not now.throughput and (quiet or not now.edges):
            found.append(f"edges wait for their window to close ({now.waiting:,})")
        return found


def rate(rises: list[tuple[float, float]], now: float) -> float:
    """The pace of a count, from its (time, value) at each rise; 0 once a rise is overdue."""
    longest = max((later[0] - earlier[0] for earlier, later in pairwise(rises)), default=0)
    (start, first), (end, last) = rises[0], rises[-1]
    return (last - first) / (end - start) if now - end < 2 * longest else 0.0
