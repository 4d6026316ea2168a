"""Algorithm 19: each snapshot is clustered with the last labels as a noisy oracle."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from shoal.algorithms.records import HIGH
from shoal.algorithms.temporal import estimates
from shoal.algorithms.temporal.chains import Chains, amount
from shoal.algorithms.temporal.secular import relax
from shoal.algorithms.transitions import ENDED, KEPT, ONSET
from shoal.errors import ShoalError
from shoal.state.method import Context
from shoal.state.pairs import Transitions
from shoal.stream.methods.counting import Step
from shoal.stream.methods.markov import Markov

# The counts behind P and Q fade by this much per snapshot, and with them the poor first labels.
MEMORY = 0.8


class SemiSupervised(Markov):
    """Follows members who drift. `trust` (lambda) is the weight of the last labels.

    Without `P` and `Q`, they are estimated from how the last labels predict each snapshot.
    A step costs K times the edges of two snapshots, times the solver's iterations.
    """

    FIELDS = "recent"

    def __init__(
        self, context: Context, *, P: Any = None, Q: Any = None, trust: float = 0.5
    ) -> None:
        super().__init__(context, P=P, Q=Q)
        self._trust = amount("trust", trust)
        if not trust:
            raise ShoalError("trust must be above 0")
        self.recent = np.zeros((2, 3, 2))
        """Faded transition counts, laid out as `Chains.table`."""

    def step(self, step: Step) -> None:
        super().step(step)
        if self._must_start(step):
            past = self._past()
            self._take(past, [self._start(past)])
        elif step.transitions.edges and not step.first:
            if not self._given:
                self._learn(step.transitions)
            self._relabel(step.transitions)
        self._join_neighbours()

    def _learn(self, transitions: Transitions) -> None:
        labels, sizes = self._membership.labels, self._membership.sizes
        low, high = labels[transitions.keys >> 32], labels[transitions.keys & HIGH]
        cells = (transitions.kinds + 3 * (low != high))[(low >= 0) & (high >= 0)]
        kinds = np.bincount(cells, minlength=6).reshape(2, 3)
        inside = np.sum(sizes * (sizes - 1)) / 2
        pairs = np.array([inside, sizes.sum() * (sizes.sum() - 1) / 2 - inside])
        before, silent = kinds[:, KEPT] + kinds[:, ENDED], pairs - kinds.sum(axis=1)
        columns = [pairs - before, before, silent, kinds[:, ONSET], kinds[:, ENDED], kinds[:, KEPT]]
        self.recent = MEMORY * self.recent + np.column_stack(columns).reshape(2, 3, 2)
        self.chains = list(estimates.estimate(self.recent))

    def _weights(self) -> np.ndarray:
        """The entry of W for each kind of transition."""
        ratios, weights = Chains(*self.chains).log_ratios(), np.zeros(3)
        weights[[ONSET, ENDED, KEPT]] = ratios[1, 1], *ratios[2]
        if not self._given and max(weights[ONSET], weights[KEPT]) <= 0:
            weights[[ONSET, ENDED, KEPT]] = 1, 0, 1
        return weights

    def _relabel(self, transitions: Transitions) -> None:
        """Solve for the nodes of this snapshot and the last; those with an edge now may move."""
        membership, weights = self._membership, self._weights()[transitions.kinds]
        telling = weights != 0
        keys, weights = transitions.keys[telling], np.tile(weights[telling], 2)
        slots, rows = np.unique(np.concatenate([keys >> 32, keys & HIGH]), return_inverse=True)
        labels, k = membership.labels[slots], len(membership.sizes)
        if k < 2 or not np.any(labels >= 0):
            return
        oracle = np.vstack([np.eye(k) - 1 / k, np.zeros(k)])[labels]
        matrix = csr_array((weights, (rows, np.roll(rows, len(keys)))), (len(slots), len(slots)))
        best = relax(matrix, oracle, self._trust).argmax(axis=1).astype(np.int32)
        moving = (best != labels) & (self._nodes.last_seen[slots] == self.t)
        membership.assign(slots[moving].astype(np.int32), best[moving])
