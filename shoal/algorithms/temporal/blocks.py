"""The model that `vem` and `bp` fit: members follow a Markov chain, snapshots are independent."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from shoal.algorithms.graph import Graph, from_edges
from shoal.algorithms.temporal.chains import LEAST_CHANCE
from shoal.algorithms.temporal.presence import presence

# Added to expected counts, so that no state becomes impossible for good.
_LEAST_COUNT = 1e-9


class Spacetime(NamedTuple):
    """All snapshots as one graph, in which node i of snapshot t is the vertex t * nodes + i."""

    nodes: int
    steps: int
    indptr: np.ndarray
    indices: np.ndarray
    present: np.ndarray
    """A mask of (snapshot, node). That an absent node has no edges tells nothing."""

    @classmethod
    def of(
        cls, nodes: int, steps: int, step: np.ndarray, source: np.ndarray, target: np.ndarray
    ) -> Spacetime:
        """From aligned edge columns. Repeats count once, and self-loops are skipped."""
        proper = source != target
        first = step[proper].astype(np.int64) * nodes
        ends = np.stack([first + source[proper], first + target[proper]])
        keys = np.sort((ends * (nodes * steps) + ends[::-1]).ravel())
        rows, columns = np.divmod(keys[np.diff(keys, prepend=-1) != 0], max(nodes * steps, 1))
        indptr = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=nodes * steps))])
        graph = cls(nodes, steps, indptr, columns.astype(np.int32), np.ones((steps, nodes), bool))
        if not graph.edges:
            return graph
        onsets = np.bincount(rows[~graph.kept()], minlength=nodes * steps)
        counts = np.diff(indptr).reshape(steps, nodes), onsets.reshape(steps, nodes)
        return graph._replace(present=presence(*counts))

    @property
    def edges(self) -> int:
        return len(self.indices) // 2

    def summed(self, start: int, stop: int) -> Graph:
        """The graph whose weights count the edges of snapshots `start` to `stop` - 1."""
        bounds = self.indptr[start * self.nodes : stop * self.nodes + 1]
        source = np.repeat(np.arange(len(bounds) - 1) % self.nodes, np.diff(bounds))
        target = self.indices[bounds[0] : bounds[-1]] % self.nodes
        once = source < target
        return from_edges(
            self.nodes, source[once].astype(np.int32), target[once], np.ones(int(once.sum()))
        )

    def kept(self) -> np.ndarray:
        """For each entry, whether the snapshot before has that edge too."""
        size = self.nodes * self.steps
        keys = np.repeat(np.arange(size), np.diff(self.indptr)) * size + self.indices
        earlier = keys - self.nodes * (size + 1)
        return keys[np.searchsorted(keys, earlier)] == earlier

    def onsets(self) -> Spacetime:
        """The edges that were not in the snapshot before: those of the first snapshot, or those
        of all others, whichever are more. Together they would look like a change of density."""
        n, new = self.nodes, ~self.kept()
        indptr = np.concatenate([[0], np.cumsum(new)])[self.indptr]
        indices, first = self.indices[new], indptr[n]
        if 2 * first >= len(indices):
            return Spacetime(n, 1, indptr[: n + 1], indices[:first], self.present[:1])
        later = indptr[n:] - first, indices[first:] - np.int32(n), self.present[1:]
        return Spacetime(n, self.steps - 1, *later)

    def attending(self, beliefs: np.ndarray) -> np.ndarray:
        """`beliefs[t, node, community]`, with zeros where the node is absent."""
        return beliefs if self.present.all() else beliefs * self.present[:, :, None]

    def adjacency(self) -> csr_array:
        size = self.nodes * self.steps
        return csr_array((np.ones(len(self.indices)), self.indices, self.indptr), (size, size))


class Blocks(NamedTuple):
    """The model's parameters."""

    initial: np.ndarray
    """The share of each community in the first snapshot (alpha)."""
    transitions: np.ndarray
    """The chance of going from the row's community to the column's (pi)."""
    blocks: np.ndarray
    """The chance of an edge between members of two communities (p)."""


class Given(NamedTuple):
    """Parameters that are held fixed; None for those that are learned."""

    transitions: np.ndarray | None = None
    blocks: np.ndarray | None = None


def redraws(k: int, drift: float) -> np.ndarray:
    """The transitions of a node that, with chance `drift`, draws its community again."""
    return (1 - drift) * np.eye(k) + drift / k


def community_sizes(beliefs: np.ndarray) -> np.ndarray:
    """The expected members of each community in each snapshot."""
    return np.einsum("tnk->tk", beliefs)  # Several times as fast as `sum`, with few communities.


def exposure(beliefs: np.ndarray) -> np.ndarray:
    """The expected ordered pairs of nodes between communities, from beliefs[t, node, community]."""
    sizes, flat = community_sizes(beliefs), beliefs.reshape(-1, beliefs.shape[2])
    return np.maximum(sizes.T @ sizes - flat.T @ flat, 0)


def maximise(
    first: np.ndarray, moves: np.ndarray, links: np.ndarray, pairs: np.ndarray, given: Given
) -> Blocks:
    """The M step: expected counts over expected exposure. Links and pairs are ordered."""
    transitions, blocks = given
    if transitions is None:
        transitions = moves + np.eye(len(moves)) * (moves.sum(axis=1) == 0)
    if blocks is None:
        blocks = (links + links.T) / 2 / np.maximum(pairs, _LEAST_COUNT)
    return Blocks(_shares(first), _shares(transitions), blocks.clip(LEAST_CHANCE, 1 - LEAST_CHANCE))


def penalty(graph: Spacetime, k: int) -> float:
    """What ICL charges for K communities: half the log of each parameter's sample size."""
    n, steps = graph.nodes, graph.steps
    initial = (k - 1) * math.log(n)
    transitions = k * (k - 1) * math.log(max(n * (steps - 1), 1))
    blocks = k * (k + 1) / 2 * math.log(max(n * (n - 1) * steps / 2, 1))
    return (initial + transitions + blocks) / 2


def _shares(counts: np.ndarray) -> np.ndarray:
    padded = counts + _LEAST_COUNT
    return padded / padded.sum(axis=-1, keepdims=True)
