"""How good a partition is: against known labels, or against the graph's edges.

Labels are any values that sort. A negative integer means no label: such a node counts as wrong in
`accuracy`, and as a community of its own everywhere else.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from shoal.algorithms.graph import Graph
from shoal.errors import ShoalError


class Overlaps(NamedTuple):
    """The non-zero cells of a contingency table."""

    found: np.ndarray
    truth: np.ndarray
    counts: np.ndarray

    def margins(self) -> tuple[np.ndarray, np.ndarray]:
        """The sizes of the found and of the true communities."""
        return np.bincount(self.found, self.counts), np.bincount(self.truth, self.counts)


def accuracy(found: Any, truth: Any) -> float:
    """The share of nodes labelled rightly under the best one-to-one matching of communities."""
    found, truth = _aligned(found, truth)
    labelled = ~_unlabelled(found)
    if not labelled.any():
        return 0.0 if len(found) else 1.0
    table = overlaps(found[labelled], truth[labelled])
    matched = best_matching(table)[table.found] == table.truth
    return float(table.counts[matched].sum() / len(found))


def classification_error(found: Any, truth: Any) -> float:
    """The share of nodes mislabelled under the best matching."""
    return 1 - accuracy(found, truth)


def ari(found: Any, truth: Any) -> float:
    """The adjusted Rand index: 1 for equal partitions, about 0 for independent ones."""
    table = overlaps(found, truth)
    both, left, right, everyone = (
        int((sizes.astype(np.int64) * (sizes.astype(np.int64) - 1)).sum())
        for sizes in (table.counts, *table.margins(), table.counts.sum(keepdims=True))
    )
    if left == right == both:
        return 1.0
    return 2 * (both * everyone - left * right) / ((left + right) * everyone - 2 * left * right)


def nmi(found: Any, truth: Any) -> float:
    """Mutual information over the arithmetic mean of the two entropies."""
    table = overlaps(found, truth)
    n = table.counts.sum()
    joint, left, right = (
        float(-(sizes / n * np.log(sizes / n)).sum()) for sizes in (table.counts, *table.margins())
    )
    return min(max(2 - 2 * joint / (left + right), 0.0), 1.0) if left + right > 0 else 1.0


def cut(graph: Graph, labels: Any) -> float:
    """The weight of the edges between communities, each counted once."""
    return float(_boundaries(graph, labels)[0].sum() / 2)


def ratio_cut(graph: Graph, labels: Any) -> float:
    """The sum over communities of the weight that leaves, per member."""
    leaving, _, sizes = _boundaries(graph, labels)
    return float((leaving / sizes).sum())


def normalised_cut(graph: Graph, labels: Any) -> float:
    """The sum over communities of the weight that leaves, as a share of their volume."""
    leaving, volumes, _ = _boundaries(graph, labels)
    return float((leaving[volumes > 0] / volumes[volumes > 0]).sum())


def modularity(
    graph: Graph, labels: Any, resolution: float = 1.0, skews: np.ndarray | None = None
) -> float:
    """The share of weight inside communities, less `resolution` times the share expected.

    Arcs are given as the undirected graph with each node's skew, its weight out less its weight
    in. That gives Leicht and Newman's modularity, or Barber's if all arcs leave the same mode.
    """
    leaving, volumes, _ = _boundaries(graph, labels)
    total = volumes.sum()
    if total == 0:
        return 0.0
    expected = expected_inside(volumes, labels, skews)
    return float(1 - leaving.sum() / total - resolution * expected)


def expected_inside(volumes: np.ndarray, labels: Any, skews: np.ndarray | None) -> float:
    """The share of weight that chance puts inside: 4 · out · in is volume² − skew²."""
    leans = np.zeros(0) if skews is None else np.bincount(_codes(np.asarray(labels)), skews)
    return float(((volumes**2).sum() - (leans**2).sum()) / volumes.sum() ** 2)


def overlaps(found: Any, truth: Any) -> Overlaps:
    """Count the nodes that each pair of communities shares. Communities are numbered as sorted."""
    found, truth = map(_codes, _aligned(found, truth))
    cells, counts = np.unique(found << 32 | truth, return_counts=True)
    return Overlaps(cells >> 32, cells & 0xFFFFFFFF, counts)


def best_matching(table: Overlaps) -> np.ndarray:
    """For each found community, the true one it is matched with (or -1), sharing most in all."""
    rows, columns = table.found.max() + 1, table.truth.max() + 1
    if rows > columns:  # the solver searches once per row
        inverse = best_matching(Overlaps(table.truth, table.found, table.counts))
        matches = np.full(rows, -1)
        matches[inverse[inverse >= 0]] = np.flatnonzero(inverse >= 0)
        return matches
    # The solver matches every row, so each gets a column of its own that stands for no match.
    own = np.arange(rows)
    gains = np.concatenate([table.counts + 1.0, np.ones(rows)])
    cells = np.concatenate([table.found, own]), np.concatenate([table.truth, columns + own])
    matches = min_weight_full_bipartite_matching(csr_array((gains, cells)), maximize=True)[1]
    return np.where(matches < columns, matches, -1)


def _aligned(found: Any, truth: Any) -> tuple[np.ndarray, np.ndarray]:
    if len(found) != len(truth):
        raise ShoalError(f"cannot compare {len(found)} labels with {len(truth)}")
    return np.asarray(found), np.asarray(truth)


def _unlabelled(labels: np.ndarray) -> np.ndarray:
    return labels < 0 if labels.dtype.kind == "i" else np.zeros(len(labels), bool)


def _codes(labels: np.ndarray) -> np.ndarray:
    """Labels as 0, 1, ..., with a fresh one for each node that has none."""
    alone = _unlabelled(labels)
    codes = np.empty(len(labels), np.int64)
    names, codes[~alone] = np.unique(labels[~alone], return_inverse=True)
    codes[alone] = len(names) + np.arange(alone.sum())
    return codes


def _boundaries(graph: Graph, labels: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per community: the weight that leaves it, its volume and its size."""
    if len(labels) != graph.n:
        raise ShoalError(f"there are {len(labels)} labels for {graph.n} nodes")
    codes = _codes(np.asarray(labels))
    crossing = np.repeat(codes, np.diff(graph.indptr)) != codes[graph.indices]
    leaving = graph.reweighted(graph.weights * crossing).degrees()
    return np.bincount(codes, leaving), np.bincount(codes, graph.degrees()), np.bincount(codes)
