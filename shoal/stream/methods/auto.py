"""The default method: Leiden on tempered counts, whenever the evidence has grown by a tenth."""

import numpy as np

from shoal.algorithms.graph import from_edges
from shoal.algorithms.static import cluster
from shoal.stream.methods.base import Context, Method, Step


class Auto(Method):
    """Refits the history of onsets."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.evidence = self.fitted = 0

    def step(self, step: Step) -> None:
        self.evidence += step.transitions.onsets
        if self.evidence > 1.1 * self.fitted:
            self.fitted = self.evidence
            records = self._pairs.used()
            records = records[records["onsets"] > 0]
            n = self._nodes.extent
            graph = from_edges(n, records["low"], records["high"], np.sqrt(records["onsets"]))
            slots = self._nodes.occupied()
            labels = np.full(n, -1, np.int32)
            labels[slots] = cluster(graph.subgraph(slots), "leiden", None, self._seed)
            self._membership.adopt(labels)
