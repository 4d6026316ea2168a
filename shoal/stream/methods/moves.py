"""Algorithms 15 and 16: each node of a snapshot moves to its likeliest community."""

from typing import Any

import numpy as np

from shoal.algorithms.temporal import estimates, likelihood
from shoal.algorithms.temporal.chains import Chains
from shoal.algorithms.temporal.estimates import AGES, MEMBERS, Summary
from shoal.algorithms.temporal.likelihood import History, Scoring, Tally
from shoal.errors import ShoalError
from shoal.state.method import Context
from shoal.state.stored import grown
from shoal.stream.methods.counting import Step
from shoal.stream.methods.markov import MOST_K, Markov, Past, Schedule

# Sweeps that a proposal gets before it is compared with labels that have had many.
POLISH = 4


class Moves(Markov):
    """A step costs the edges of two snapshots, K per node with an edge, and the movers' rows.

    Single moves cannot undo a bad start. So with `init="auto"`, without k, or with random labels
    and unknown chains, `init` is asked again whenever the edges seen have doubled, and its labels
    are taken if they are likelier.
    """

    # The parts of a `Tally`, kept apart so that they are saved.
    labels: np.ndarray
    sums: np.ndarray
    degrees: np.ndarray
    counts: np.ndarray
    totals: np.ndarray

    FIELDS = "restarts labels sums degrees counts totals"

    def __init__(self, context: Context, corrected: bool, **given: Any) -> None:
        super().__init__(context, corrected, **given)
        self.restarts = Schedule(1.0)
        self._seen = np.empty(0, bool)
        self._keep(self._empty(np.empty(0, np.int32), self._k or 1))

    def step(self, step: Step) -> None:
        self.totals[:, AGES] += self.totals[:, MEMBERS] * (step.t - self.t)
        super().step(step)
        keys, kinds = step.transitions.keys, step.transitions.kinds
        if step.first and self._init == "given":
            self._enter()
        active = likelihood.add_transitions(self._tally(), keys, kinds, step.first, self._seen)
        active.sort()
        due = self.restarts.due(step.transitions.edges)
        retries = self._init == "auto" or self._blind() or (not self._k and self._init != "given")
        if self._must_start(step) or (due and retries):
            self._restart(retries)
        else:
            moved = self._sweep(self._tally(), active, self._membership.confidence)
            self._membership.assign(moved, self.labels[moved])
        self.chains = list(self._chains(self._tally()))

    def reserve(self, capacity: int) -> None:
        super().reserve(capacity)
        self.labels = grown(self.labels, capacity, -1)
        self.sums, self.degrees = grown(self.sums, capacity), grown(self.degrees, capacity)
        self._seen = grown(self._seen, capacity)

    def restore(self, tree: dict[str, Any]) -> None:
        super().restore(tree)
        self._seen = np.zeros(len(self.labels), bool)

    def drop(self, slots: np.ndarray) -> None:
        likelihood.remove(self._tally(), self._history(), slots)
        super().drop(slots)
        self.chains = list(self._chains(self._tally()))

    def compacted(self) -> None:
        self._keep(self._recount(self.labels, len(self.totals)))
        self.chains = list(self._chains(self._tally()))

    def node_bytes(self) -> int:
        return len(self.totals) * 4 * self.sums.itemsize

    def details(self, slot: int) -> dict[str, Any]:
        return {"degree_factor": float(self.degrees[slot] / estimates.means(self.totals, True)[2])}

    def pair_weights(self, slot: int, others: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        weights, silence, _ = self._scoring(self._tally())
        both = np.append(others, slot)
        masses = self.degrees[both] if self._corrected else self.t + 1.0 - self.arrived[both]
        counts = self._counts(self._pairs.records[pairs])
        return counts @ weights + silence * masses[-1] * masses[:-1]

    def candidates(self, slot: int) -> list[tuple[int, float]]:
        tally = self._tally()
        scores = likelihood.node_scores(tally, self._history(), self._scoring(tally), slot)
        odds = np.exp(scores - scores.max())
        return list(enumerate((odds / odds.sum()).tolist()))

    def _blind(self) -> bool:
        """Whether neither the first labels nor the chains say anything."""
        return self._init == "random" and not self._given

    def _tally(self) -> Tally:
        return Tally(self.labels, self.sums, self.degrees, self.counts, self.totals)

    def _keep(self, tally: Tally) -> None:
        self.labels, self.sums, self.degrees, self.counts, self.totals = tally

    def _history(self) -> History:
        pairs = self._pairs
        return History(pairs.used(), pairs.rows, pairs.clock, self.arrived, self.t)

    def _empty(self, labels: np.ndarray, k: int) -> Tally:
        n = len(labels)
        return Tally(labels, np.zeros((n, k, 4)), np.zeros(n), np.zeros((2, 4)), np.zeros((k, 3)))

    def _recount(self, labels: np.ndarray, k: int) -> Tally:
        tally = self._empty(labels, k)
        likelihood.add_history(tally, self._history())
        return tally

    def _enter(self) -> None:
        """Take the labels of the Partition that was given as `init`."""
        k = self._k or max(len(self._membership.sizes), 1)
        if k > MOST_K:
            raise ShoalError(f"init has {k} communities, and this method takes up to {MOST_K}")
        self._keep(self._empty(self._membership.labels.copy(), k))
        sizes = np.bincount(self.labels[self.labels >= 0], minlength=k)
        self.totals[:, MEMBERS] = self.totals[:, AGES] = sizes

    def _chains(self, tally: Tally) -> Chains:
        summary = Summary(tally.counts, tally.totals)
        return self._given or estimates.estimate(summary.transitions(self._corrected))

    def _scoring(self, tally: Tally) -> Scoring:
        _, age, mass = estimates.means(tally.totals, self._corrected)
        chains = self._chains(tally)
        if self._blind() and chains.mu < chains.nu:
            # By chance, half of all random labellings cut more edges than they keep. Followed as
            # they are, their estimates would lead to the largest cut, so the contrast is mirrored.
            mirror = (chains.mu / chains.nu) ** 2
            chains = chains._replace(nu=chains.nu * mirror, q01=chains.q01 * mirror)
        weights, silence = estimates.evidence(chains, age)
        return Scoring(weights, float(silence) / mass**2, self._corrected)

    def _sweep(self, tally: Tally, nodes: np.ndarray, confidence: np.ndarray) -> np.ndarray:
        return likelihood.sweep(tally, self._history(), self._scoring(tally), nodes, confidence)

    def _restart(self, retries: bool) -> None:
        """Take the likeliest proposal. When retrying, the present labels are one of them."""
        past = self._past()
        self.restarts.done(past)
        proposals = [self._start(past)]
        if retries:
            if past.counts[:, estimates.PERSISTENCES].any():
                proposals.append(self._largest(self.initialiser()(past.graph(0, 1))))
            if self._membership.sizes.any():
                proposals.insert(0, self.labels[past.slots])
        polished = (self._polish(past, labels, POLISH if retries else 1) for labels in proposals)
        tally, confidence = max(
            polished, key=lambda found: self._judge(Summary(found[0].counts, found[0].totals))[0]
        )
        self._keep(tally)
        self._membership.confidence[past.slots] = confidence[past.slots]
        self._membership.adopt(self.labels[: self._nodes.extent].copy())

    def _polish(self, past: Past, labels: np.ndarray, sweeps: int) -> tuple[Tally, np.ndarray]:
        by_slot = np.full(len(self.labels), -1, np.int32)
        by_slot[past.slots] = labels
        tally = self._recount(by_slot, self._k or max(int(labels.max()) + 1, 1))
        confidence = np.empty(len(by_slot), np.float32)
        for _ in range(sweeps):
            if not len(self._sweep(tally, past.slots, confidence)):
                break
        return tally, confidence
