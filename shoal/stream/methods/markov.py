"""What the methods of the Markov block model (algorithms 15 to 19) share."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from shoal.algorithms.graph import Graph, from_edges
from shoal.algorithms.records import HIGH
from shoal.algorithms.temporal import estimates
from shoal.algorithms.temporal.chains import Chains, amount
from shoal.algorithms.temporal.estimates import ONSETS, PERSISTENCES, Summary
from shoal.errors import ShoalError
from shoal.state.method import Context
from shoal.state.stored import Stored, grown
from shoal.stream.methods.counting import Counting, Step

# Some of these methods hold a number per node and community. Without k, the largest stay.
MOST_K, MOST_FOUND = 1024, 64


class Past(NamedTuple):
    """The whole history, with the nodes numbered by their position in `slots`."""

    slots: np.ndarray
    ages: np.ndarray
    low: np.ndarray
    high: np.ndarray
    counts: np.ndarray
    """A row per pair that has met."""

    def graph(self, onset: float, persistence: float) -> Graph:
        """The pairs, with these weights for each onset and each persistence."""
        weights = onset * self.counts[:, ONSETS] + persistence * self.counts[:, PERSISTENCES]
        return from_edges(len(self.slots), self.low, self.high, weights)

    def summary(self, labels: np.ndarray) -> Summary:
        """The counts under these labels, where a node without one is a community by itself."""
        n = len(labels)
        labels = np.where(labels < 0, labels.max(initial=0) + np.cumsum(labels < 0), labels)
        low, high, size = labels[self.low], labels[self.high], int(labels.max(initial=0)) + 1
        apart = (low != high).astype(np.intp)
        counts = np.column_stack([np.bincount(apart, column, 2) for column in self.counts.T])
        degrees = sum(np.bincount(end, self.counts[:, ONSETS], size) for end in (low, high))
        members, ages = (np.bincount(labels, each, size) for each in (np.ones(n), self.ages))
        return Summary(counts.astype(float), np.column_stack([members, ages, degrees]))


class Schedule(Stored):
    """Says when the edges have grown by a share, so that a refit costs O(1) per edge on average."""

    FIELDS = "credit"

    def __init__(self, growth: float) -> None:
        self._growth = growth
        self.credit = 0.0

    def due(self, edges: int) -> bool:
        self.credit += edges
        return edges > 0 and self.credit >= 0

    def done(self, past: Past) -> None:
        self.credit = -self._growth * float(past.counts[:, [ONSETS, PERSISTENCES]].sum())


class Markov(Counting):
    """Keeps the nodes' ages and the chains, which are learned unless P and Q are given."""

    FIELDS = "chains t arrived founders"

    def __init__(self, context: Context, corrected: bool = True, **given: Any) -> None:
        super().__init__(context)
        if (self._k or 0) > MOST_K:
            raise ShoalError(f"this method takes k up to {MOST_K}; 'auto' takes any")
        if not isinstance(corrected, bool):
            raise ShoalError(f"degree_corrected must be true or false, not {corrected!r}")
        self._corrected = corrected
        self._given = None
        if any(value is not None for value in given.values()):
            self._given = Chains.of(**given)
        self.chains = list(self._given or estimates.estimate(np.zeros((2, 3, 2))))
        self.t = 0
        self.arrived = np.empty(0, np.int64)
        """The first snapshot in which each node's pairs count as observed."""
        self.founders = 0
        """How many nodes there were when `init` last gave the labels."""

    def step(self, step: Step) -> None:
        # A later node's first edges are onsets: it counts as silent in the snapshot before.
        self.arrived[step.arrived] = step.t if step.first else step.t - 1
        self.t = step.t

    def parameters(self) -> dict[str, Any]:
        return Chains(*self.chains).describe()

    def reserve(self, capacity: int) -> None:
        super().reserve(capacity)
        self.arrived = grown(self.arrived, capacity)

    def pair_weights(self, slot: int, others: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        ages = self.t + 1 - np.maximum(self.arrived[slot], self.arrived[others])
        weights, silence = estimates.evidence(Chains(*self.chains), ages)
        return self._counts(self._pairs.records[pairs]) @ weights + silence

    def _counts(self, records: np.ndarray) -> np.ndarray:
        live = records["last"] == self._pairs.clock
        columns = [records["onsets"], records["persistences"], records["first"], live]
        return np.array(columns, np.float64).T

    def _past(self) -> Past:
        """Costs every node and every pair."""
        slots, records = self._nodes.occupied(), self._pairs.used()
        if self._pairs.blank:
            records = records[(records["low"] >= 0) & (records["high"] >= 0)]
        position = np.empty(self._nodes.capacity, np.int32)
        position[slots] = np.arange(len(slots))
        ends = position[records["low"]], position[records["high"]]
        return Past(slots, self.t + 1 - self.arrived[slots], *ends, self._counts(records))

    def _must_start(self, step: Step) -> bool:
        """Whether `init` should give the labels: there are none, or the nodes have doubled."""
        if not step.transitions.edges:
            return False
        outgrown = self._init != "given" and self._nodes.count > 2 * self.founders
        return outgrown or not self._membership.sizes.any()

    def _start(self, past: Past) -> np.ndarray:
        self.founders = len(past.slots)
        return self._largest(self.initialiser()(past.graph(1, 1)))

    def _largest(self, labels: np.ndarray, most: int = MOST_FOUND) -> np.ndarray:
        """Keep the k largest communities, numbered from 0, and leave the rest without a label.

        Without k, a node by itself is not taken for a community.
        """
        sizes = np.bincount(labels[labels >= 0])
        kept = np.sort(np.argsort(-sizes, kind="stable")[: self._k or most])
        kept = kept[sizes[kept] > (0 if self._k else 1)]
        numbers = np.full(len(sizes) + 1, -1, np.int32)
        numbers[kept] = np.arange(len(kept))
        return numbers[labels]

    def _judge(self, summary: Summary) -> tuple[float, Chains]:
        """A partition's log-likelihood, and the chains under it."""
        chains = self._given or estimates.estimate(summary.transitions(self._corrected))
        return summary.log_likelihood(chains, self._corrected), chains

    def _take(self, past: Past, proposals: Iterable[np.ndarray]) -> None:
        """Report the likeliest labels. A node that they leave out goes where its community went."""
        judged = ((*self._judge(past.summary(labels)), labels) for labels in proposals)
        _, chains, labels = max(judged, key=lambda verdict: verdict[0])
        self.chains = list(chains)
        membership = self._membership
        before = membership.labels[past.slots]
        proposal = np.full(self._nodes.extent, -1, np.int32)
        proposal[past.slots] = labels
        heirs = membership.adopt(proposal).heirs()
        left = (labels < 0) & (before >= 0)
        membership.assign(past.slots[left], heirs[before[left]])

    def _join_neighbours(self) -> None:
        """Give each unlabelled node the commonest label among its neighbours in this snapshot."""
        keys, labels = self._pairs.live_keys, self._membership.labels
        ends = np.stack([keys >> 32, keys & HIGH])
        theirs = labels[ends]
        asking = (theirs < 0) & (theirs[::-1] >= 0)
        if asking.any():
            votes, counts = np.unique(ends[asking] << 32 | theirs[::-1][asking], return_counts=True)
            votes = votes[np.lexsort((-counts, votes >> 32))]
            votes = votes[np.diff(votes >> 32, prepend=-1) != 0]
            self._membership.assign((votes >> 32).astype(np.int32), (votes & HIGH).astype(np.int32))


class Refitting(Markov):
    """Clusters the whole history whenever the edges seen have grown by the share `refresh`."""

    FIELDS = "refits"

    def __init__(self, context: Context, corrected: bool, refresh: float, **given: Any) -> None:
        super().__init__(context, corrected, **given)
        self.refits = Schedule(amount("refresh", refresh))

    def step(self, step: Step) -> None:
        super().step(step)
        due = self.refits.due(step.transitions.edges)
        if self._must_start(step):
            past = self._past()
            self._take(past, [self._start(past)])
        elif due and not step.first:
            past = self._past()
            self.refits.done(past)
            self._take(past, self._proposals(past))
        self._join_neighbours()

    @abstractmethod
    def _proposals(self, past: Past) -> Iterable[np.ndarray]:
        """Labellings of the history, of which the likeliest is reported."""
