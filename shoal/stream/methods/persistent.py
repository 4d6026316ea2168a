"""Algorithm 17: spectral clustering of the new and the persistent edges, weighted and summed."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from shoal.algorithms.static import cluster
from shoal.algorithms.temporal.chains import Chains, amount
from shoal.algorithms.temporal.estimates import PERSISTENCES, spectral_weights
from shoal.errors import ShoalError
from shoal.state.method import Context
from shoal.stream.methods.counting import Step
from shoal.stream.methods.markov import MOST_K, Past, Refitting, Schedule

MATRICES = ("regularised", "normalised")


class Persistent(Refitting):
    """Clusters W = `alpha` x onsets + `beta` x persistences.

    The weights are given, or follow from `P` and `Q` by (6.17), or are learned. W is clustered
    whenever the edges seen have grown by the share `refresh`; 0 means at every snapshot. In
    between, new nodes join their neighbours. `matrix="normalised"` drops the regularisation.
    """

    FIELDS = "trials"

    def __init__(
        self,
        context: Context,
        *,
        alpha: float | None = None,
        beta: float | None = None,
        P: Any = None,
        Q: Any = None,
        refresh: float = 0.1,
        matrix: str = "regularised",
    ) -> None:
        super().__init__(context, True, refresh, P=P, Q=Q)
        if matrix not in MATRICES:
            raise ShoalError(f"matrix must be {' or '.join(MATRICES)}, not {matrix!r}")
        self._matrix = matrix
        self._fixed = None if self._given is None else spectral_weights(self._given)
        if alpha is not None or beta is not None:
            if self._given:
                raise ShoalError("give alpha and beta, or P and Q, not both")
            self._fixed = amount("alpha", alpha), amount("beta", beta)
        if self._fixed == (0, 0):
            raise ShoalError("alpha and beta are both 0: no edge would speak for a community")
        self.trials = Schedule(1.0)

    def step(self, step: Step) -> None:
        self._trial = self.trials.due(step.transitions.edges)
        super().step(step)

    def parameters(self) -> dict[str, Any]:
        alpha, beta = self._weights()
        return super().parameters() | {"alpha": alpha, "beta": beta}

    def pair_weights(self, slot: int, others: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        (alpha, beta), records = self._weights(), self._pairs.records[pairs]
        return alpha * records["onsets"] + beta * records["persistences"]

    def _weights(self) -> tuple[float, float]:
        weights = self._fixed or spectral_weights(Chains(*self.chains))
        return weights if any(weights) else (1.0, 1.0)

    def _proposals(self, past: Past) -> Iterable[np.ndarray]:
        weights = [self._weights()]
        if not past.counts[:, PERSISTENCES].any():
            weights = [(1, 0)]
        elif self._trial and not self._fixed:
            # Weights learned from poor labels can hide the signal, so each kind gets a turn.
            self.trials.done(past)
            weights += [(1, 0), (0, 1)]
        return (self._cluster(past, *pair) for pair in weights)

    def _cluster(self, past: Past, alpha: float, beta: float) -> np.ndarray:
        # The scale is of no account, and a mean near 1 suits the estimate of k.
        graph = past.graph(alpha / max(alpha, beta), beta / max(alpha, beta))
        labels = cluster(graph, "spectral", self._k, self._seed, matrix=self._matrix)
        return self._largest(labels, MOST_K)
