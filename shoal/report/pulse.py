"""The last minutes of the daemon's throughput and lag, read off its own metrics."""

import time
from collections import defaultdict
from itertools import pairwise

from prometheus_client import CollectorRegistry

EDGES = "shoal_edges_total"
LAG = "shoal_consumer_lag"
# Ten minutes, at the pace at which the live page refreshes.
EVERY_SECONDS = 2.0
SAMPLES = 300
# Edges are counted in bursts, as windows close, so a rate spans this many rises of the count.
RISES = 5


class Pulse:
    """One thread calls `sample` as often as it likes; any thread may read `samples`."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self.samples: list[dict[str, float]] = []
        self._registry = registry
        self._rises: list[tuple[float, float]] = []
        self._due = 0.0

    def sample(self) -> None:
        now = time.monotonic()
        if now < self._due:
            return
        self._due = now + EVERY_SECONDS
        totals: dict[str, float] = defaultdict(float)
        for metric in self._registry.collect():
            for sample in metric.samples:
                totals[sample.name] += sample.value
        if not self._rises or totals[EDGES] > self._rises[-1][1]:
            self._rises = [*self._rises, (now, totals[EDGES])][-RISES:]
        newest = {"time": time.time(), "throughput": rate(self._rises, now), "lag": totals[LAG]}
        self.samples = [*self.samples, newest][-SAMPLES:]


def rate(rises: list[tuple[float, float]], now: float) -> float:
    """The pace of a count, from its (time, value) at each rise; 0 once a rise is overdue."""
    longest = max((later[0] - earlier[0] for earlier, later in pairwise(rises)), default=0)
    (start, first), (end, last) = rises[0], rises[-1]
    return (last - first) / (end - start) if now - end < 2 * longest else 0.0
