"""Algorithm 18: link the pairs whose transition rates are nearer to P than to Q."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from shoal.algorithms.connectivity import components
from shoal.algorithms.graph import from_edges
from shoal.algorithms.temporal import estimates
from shoal.algorithms.temporal.chains import Chains, amount
from shoal.algorithms.temporal.mixture import two_kinds
from shoal.state.method import Context
from shoal.stream.methods.markov import Past, Refitting

# The margins tried, in units of log(pairs). At 1, less than one wrong link is expected.
MARGINS = (0, 0.5, 1, 2)


class Rates(Refitting):
    """The components of the linked pairs are the communities, so k is only an upper limit.

    Nearer means likelier, by more than `margin` nats. One wrong link merges two communities, so
    by default a few margins are tried and the likeliest partition is kept. Without `P` and `Q`,
    the pairs' rates are first clustered in two. `refresh` is as for `persistent`.
    """

    def __init__(
        self,
        context: Context,
        *,
        P: Any = None,
        Q: Any = None,
        margin: float | None = None,
        refresh: float = 0.1,
    ) -> None:
        super().__init__(context, False, refresh, P=P, Q=Q)
        self._margin = None if margin is None else amount("margin", margin)

    def _proposals(self, past: Past) -> Iterator[np.ndarray]:
        n, ages = len(past.slots), np.minimum(past.ages[past.low], past.ages[past.high])
        pairs = n * (n - 1) / 2
        margins = [share * math.log(pairs) for share in MARGINS]
        for chains in self._guesses(past, ages, pairs):
            weights, silence = estimates.evidence(chains, ages)
            nearness = np.einsum("pc,c->p", past.counts, weights) + silence
            for margin in margins if self._margin is None else [self._margin]:
                linked = nearness > margin
                labels = components(from_edges(n, past.low[linked], past.high[linked]))
                labels[np.bincount(labels)[labels] == 1] = -1
                yield self._largest(labels, n)

    def _guesses(self, past: Past, ages: np.ndarray, pairs: float) -> Iterable[Chains]:
        if self._given:
            return [self._given]
        # The last row stands for all the pairs that never met.
        counts, ages = np.vstack([past.counts, np.zeros(4)]), np.append(ages, past.ages.mean())
        repeats = np.append(np.ones(len(past.low)), pairs - len(past.low))
        return two_kinds(estimates.unfold(counts, ages, 1), repeats)
