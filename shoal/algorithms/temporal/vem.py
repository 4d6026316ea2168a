"""Variational EM for drifting members (6.3.1). Each node's posterior is a Markov chain."""

import numpy as np

from shoal.algorithms.jit import kernel, prefetch
from shoal.algorithms.temporal.blocks import (
    Blocks,
    Given,
    Spacetime,
    community_sizes,
    exposure,
    maximise,
    penalty,
)

# Each snapshot's rows are read by turns, so a little way ahead in one is long ahead in time.
_PLACES_AHEAD = 12


class VariationalEM:
    """Coordinate ascent on the bound J, from `beliefs[t, node, community]`, changed in place."""

    def __init__(self, graph: Spacetime, beliefs: np.ndarray, model: Blocks, given: Given) -> None:
        self.graph, self.beliefs, self.model, self.given = graph, beliefs, model, given
        self.scores: list[float] = []
        self._adjacency = graph.adjacency()

    def step(self) -> None:
        """One VE step and one M step. The bound that they reach joins `scores`."""
        k, (initial, transitions, blocks) = self.beliefs.shape[2], self.model
        flat, moves = self.beliefs.reshape(-1, k), np.zeros((k, k))
        apart = np.log1p(-blocks)
        surplus = _update_chains(
            self.graph.indptr,
            self.graph.indices,
            flat,
            self.graph.present.ravel(),
            community_sizes(self.graph.attending(self.beliefs)),
            initial,
            transitions,
            np.log(blocks) - apart,
            apart,
            moves,
        )
        first = self.beliefs[0].sum(axis=0)
        entropy = surplus - _log_prior(self.model, first, moves)
        links = flat.T @ (self._adjacency @ flat)
        pairs = exposure(self.graph.attending(self.beliefs))
        self.model = maximise(first, moves, links, pairs, self.given)
        self.scores.append(entropy + _log_joint(self.model, first, moves, links, pairs))

    def criterion(self) -> float:
        """ICL: the joint log-likelihood of the edges and the likeliest labels, less a penalty."""
        k = self.beliefs.shape[2]
        hard = np.eye(k)[self.beliefs.argmax(axis=2)]
        flat, n = hard.reshape(-1, k), self.graph.nodes
        links = flat.T @ (self._adjacency @ flat)
        pairs = exposure(self.graph.attending(hard))
        counts = hard[0].sum(axis=0), flat[:-n].T @ flat[n:], links, pairs
        return _log_joint(maximise(*counts, self.given), *counts) - penalty(self.graph, k)


def _log_prior(model: Blocks, first: np.ndarray, moves: np.ndarray) -> float:
    return float(first @ np.log(model.initial) + np.sum(moves * np.log(model.transitions)))


def _log_joint(
    model: Blocks, first: np.ndarray, moves: np.ndarray, links: np.ndarray, pairs: np.ndarray
) -> float:
    silent = np.maximum(pairs - links, 0)
    edges = np.sum(links * np.log(model.blocks) + silent * np.log1p(-model.blocks)) / 2
    return _log_prior(model, first, moves) + float(edges)


@kernel(allocates=True)
def _update_chains(
    indptr: np.ndarray,
    indices: np.ndarray,
    beliefs: np.ndarray,
    present: np.ndarray,
    sizes: np.ndarray,
    initial: np.ndarray,
    transitions: np.ndarray,
    log_odds: np.ndarray,
    log_apart: np.ndarray,
    moves: np.ndarray,
) -> float:
    """Give each node in turn its forward-backward posterior, given the others'.

    Changes `beliefs` and their totals `sizes`, and adds the expected transitions to `moves`.
    Returns the posteriors' entropy plus their expected log prior. Costs K per edge, and K * K per
    node and snapshot.
    """
    steps, k = sizes.shape
    n = len(beliefs) // steps
    logs, emission, forward = np.empty((steps, k)), np.empty((steps, k)), np.empty((steps, k))
    near, backward, ahead, scale = np.empty(k), np.empty(k), np.empty(k), np.empty(steps)
    surplus = 0.0
    for node in range(n):
        for t in range(steps):
            vertex = t * n + node
            for a in range(k):
                near[a] = 0.0
                sizes[t, a] -= beliefs[vertex, a] * present[vertex]
            for place in range(indptr[vertex], indptr[vertex + 1]):
                soon = min(place + _PLACES_AHEAD, len(indices) - 1)
                prefetch(beliefs, indices[soon])
                prefetch(indices, soon + 2 * _PLACES_AHEAD)
                for a in range(k):
                    near[a] += beliefs[indices[place], a]
            top = -np.inf
            for a in range(k):
                total = 0.0
                for b in range(k):
                    total += log_odds[a, b] * near[b] + log_apart[a, b] * sizes[t, b]
                logs[t, a] = total * present[vertex]
                top = max(top, logs[t, a])
            scale[t] = 0.0
            for a in range(k):
                logs[t, a] -= top
                emission[t, a] = np.exp(logs[t, a])
                prior = initial[a]
                if t:
                    prior = 0.0
                    for b in range(k):
                        prior += forward[t - 1, b] * transitions[b, a]
                forward[t, a] = prior * emission[t, a]
                scale[t] += forward[t, a]
            for a in range(k):
                forward[t, a] /= scale[t]
                backward[a] = 1.0
            surplus += np.log(scale[t])
        for t in range(steps - 1, -1, -1):
            for a in range(k):
                belief = forward[t, a] * backward[a]
                beliefs[t * n + node, a] = belief
                sizes[t, a] += belief * present[t * n + node]
                surplus -= belief * logs[t, a]
                ahead[a] = emission[t, a] * backward[a] / scale[t]
            for a in range(k if t else 0):
                backward[a] = 0.0
                for b in range(k):
                    flow = transitions[a, b] * ahead[b]
                    backward[a] += flow
                    moves[a, b] += forward[t - 1, a] * flow
    return surplus
