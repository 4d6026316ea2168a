"""The last minutes of the daemon's throughput and lag, read off its own metrics."""

import time

from prometheus_client import CollectorRegistry

EDGES = "shoal_edges_total"
LAG = "shoal_consumer_lag"
# Ten minutes, at the pace at which the live page refreshes.
EVERY_SECONDS = 2.0
SAMPLES = 300
# Edges are counted in bursts, as windows close, so a rate is taken over several samples.
SMOOTHING = 5


class Pulse:
    """One thread calls `sample` as often as it likes; any thread may read `samples`."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self.samples: list[dict[str, float]] = []
        self._registry = registry
        self._counts: list[tuple[float, float]] = []

    def sample(self) -> None:
        now = time.monotonic()
        if self._counts and now - self._counts[-1][0] < EVERY_SECONDS:
            return
        totals = {EDGES: 0.0, LAG: 0.0}
        for metric in self._registry.collect():
            for sample in metric.samples:
                if sample.name in totals:
                    totals[sample.name] += sample.value
        if self._counts:
            then, edges = self._counts[0]
            rate = (totals[EDGES] - edges) / (now - then)
            newest = {"time": time.time(), "throughput": rate, "lag": totals[LAG]}
            self.samples = [*self.samples, newest][-SAMPLES:]
        self._counts = [*self._counts, (now, totals[EDGES])][-SMOOTHING:]
