"""Belief propagation on the space-time graph (6.3.2), with EM for the parameters not given."""

from typing import NamedTuple

import numpy as np

from shoal.algorithms.hashing import AHEAD
from shoal.algorithms.jit import inline, kernel, prefetch
from shoal.algorithms.scratch import scratch
from shoal.algorithms.temporal.blocks import (
    Blocks,
    Given,
    Spacetime,
    community_sizes,
    exposure,
    maximise,
    penalty,
)

# So many factors of at least 1e-15 can be multiplied before their logarithm must be taken.
_SAFE_FACTORS = 16


class Messages(NamedTuple):
    """What each vertex is told: by the neighbour in each place of its row, and by its copies."""

    spatial: np.ndarray
    past: np.ndarray
    future: np.ndarray


class BeliefPropagation:
    """Message passing, from `beliefs[t, node, community]`, which change in place."""

    def __init__(self, graph: Spacetime, beliefs: np.ndarray, model: Blocks, given: Given) -> None:
        self.graph, self.beliefs, self.model, self.given = graph, beliefs, model, given
        self.scores: list[float] = []
        flat, n = beliefs.reshape(-1, beliefs.shape[2]), graph.nodes
        spatial = scratch(len(graph.indices) * flat.shape[1], float).reshape(-1, flat.shape[1])
        flat.take(graph.indices, 0, spatial, "clip")
        self.messages = Messages(spatial, np.roll(flat, n, axis=0), np.roll(flat, -n, axis=0))
        self._opposite = scratch(len(graph.indices), np.int32)
        _find_opposites(graph.indices, graph.indptr.copy(), self._opposite)

    def step(self) -> None:
        """One sweep, forward and backward in turn, then an M step.

        The Bethe estimate of the log-likelihood joins `scores`.
        """
        order = np.arange(self.graph.steps)
        score, moves, links = self.sweep(order[::-1] if len(self.scores) % 2 else order)
        pairs = exposure(self.graph.attending(self.beliefs))
        # Each end of a pair was charged for its silence, which is once too often.
        self.scores.append(score + float(np.sum(pairs * self.model.blocks)) / 2)
        self.model = maximise(self.beliefs[0].sum(axis=0), moves, links, pairs, self.given)

    def sweep(self, order: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Update the snapshots in `order`. Returns a score, and the expected moves and links."""
        k = self.beliefs.shape[2]
        moves, links = np.zeros((k, k)), np.zeros((k, k))
        score = _pass_messages(
            self.graph.indptr,
            self._opposite,
            order.copy(),
            self.messages,
            self.beliefs.reshape(-1, k),
            self.graph.present.ravel(),
            community_sizes(self.graph.attending(self.beliefs)),
            self.model,
            moves,
            links,
        )
        return score, moves * self.model.transitions, links * self.model.blocks

    def criterion(self) -> float:
        """The Bethe log-likelihood, less the penalty of ICL."""
        return self.scores[-1] - penalty(self.graph, self.beliefs.shape[2])


@kernel
def _find_opposites(indices: np.ndarray, free: np.ndarray, opposite: np.ndarray) -> None:
    """For each place (u, v) of a symmetric graph with sorted rows, write the place of (v, u).
    `free` starts as each row's first place."""
    for place in range(len(indices)):
        opposite[place] = free[indices[place]]
        free[indices[place]] += 1


@inline
def _answer(belief: np.ndarray, heard: np.ndarray, row: int, out: np.ndarray, to: int) -> float:
    """Write to `out[to]` the belief without what was `heard[row]`. Returns the link's partition."""
    total = 0.0
    for a in range(len(belief)):
        out[to, a] = belief[a] / heard[row, a]
        total += out[to, a]
    partition = 1 / total
    for a in range(len(belief)):
        out[to, a] *= partition
    return partition


@kernel(allocates=True)
def _pass_messages(
    indptr: np.ndarray,
    opposite: np.ndarray,
    order: np.ndarray,
    messages: Messages,
    beliefs: np.ndarray,
    present: np.ndarray,
    sizes: np.ndarray,
    model: Blocks,
    moves: np.ndarray,
    links: np.ndarray,
) -> float:
    """Update each vertex's belief and outgoing messages, and the totals `sizes`.

    Adds the expected `moves` and `links`, short of the factors pi and p. Returns the sum of the
    log partitions of the vertices, less those of the links. Costs K * K per edge and per vertex.
    """
    spatial, past, future = messages
    initial, transitions, blocks = model
    steps, k = sizes.shape
    n = len(beliefs) // steps
    # Rows 0 and 1 hold the factors from the past and the future; the neighbours' follow.
    heard, belief, product = np.empty((n + 2, k)), np.empty(k), np.empty(k)
    score = 0.0
    for t in order:
        for vertex in range(t * n, (t + 1) * n):
            first, degree = indptr[vertex], indptr[vertex + 1] - indptr[vertex]
            for a in range(k):
                sizes[t, a] -= beliefs[vertex, a] * present[vertex]
            top = -np.inf
            for a in range(k):
                before, after, field = 0.0, 0.0, 0.0
                for b in range(k):
                    before += past[vertex, b] * transitions[b, a]
                    after += transitions[a, b] * future[vertex, b]
                    field -= blocks[a, b] * sizes[t, b]
                heard[0, a] = before if t else initial[a]
                heard[1, a] = after if t < steps - 1 else 1.0
                belief[a], product[a] = field * present[vertex], heard[0, a] * heard[1, a]
            for rank in range(degree):
                prefetch(spatial, opposite[min(first + rank + AHEAD, len(opposite) - 1)])
                for a in range(k):
                    factor = 0.0
                    for b in range(k):
                        factor += blocks[a, b] * spatial[first + rank, b]
                    heard[rank + 2, a] = factor
                    product[a] *= factor
                    if rank % _SAFE_FACTORS == _SAFE_FACTORS - 1:
                        belief[a] += np.log(product[a])
                        product[a] = 1.0
            for a in range(k):
                belief[a] += np.log(product[a])
                top = max(top, belief[a])
            total = 0.0
            for a in range(k):
                belief[a] = np.exp(belief[a] - top)
                total += belief[a]
            score += top + np.log(total)
            for a in range(k):
                belief[a] /= total
                beliefs[vertex, a] = belief[a]
                sizes[t, a] += belief[a] * present[vertex]
            partitions = 1.0
            for rank in range(degree):
                to = opposite[first + rank]
                partition = _answer(belief, heard, rank + 2, spatial, to)
                partitions *= partition
                if rank % _SAFE_FACTORS == _SAFE_FACTORS - 1 or rank == degree - 1:
                    score, partitions = score - np.log(partitions) / 2, 1.0
                for a in range(k):
                    share = spatial[to, a] * (1 / partition)
                    for b in range(k):
                        links[a, b] += share * spatial[first + rank, b]
            if t < steps - 1:
                score -= np.log(_answer(belief, heard, 1, past, vertex + n)) / 2
            if t:
                partition = _answer(belief, heard, 0, future, vertex - n)
                score -= np.log(partition) / 2
                for a in range(k):
                    share = past[vertex, a] / partition
                    for b in range(k):
                        moves[a, b] += share * future[vertex - n, b]
    return score
