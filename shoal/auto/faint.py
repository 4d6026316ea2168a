"""Proposals for structure that is too faint for greedy moves, or that lies in the marks alone."""

from collections.abc import Iterator, Sequence

import numpy as np

from shoal.algorithms.graph import Graph
from shoal.algorithms.static.eigen import leading
from shoal.algorithms.static.kmeans import kmeans
from shoal.algorithms.static.spectral import scaled, unit_rows
from shoal.auto.frozen import Frozen

# The eigenvectors fit two blocks of the solver's lanes.
VECTORS = 12
# The numbers of parts that are tried, from the widest gap in the spectrum on.
TRIES = 3


def spectral_proposals(
    inner: Frozen, scopes: np.ndarray, chosen: np.ndarray, more: Sequence[int], seed: int
) -> Iterator[np.ndarray]:
    """For each way to weigh ties, labellings of the chosen scopes, with -1 elsewhere. They have
    so many `more` parts than the widest gap in the spectrum shows."""
    entries = inner.entries
    degrees = np.diff(inner.starts)
    for weights, trivial in _weightings(entries):
        graph = Graph(inner.starts, np.ascontiguousarray(entries["other"]), weights)
        tries = np.full((len(more), inner.n), -1, np.int32)
        for scope in chosen:
            nodes = np.flatnonzero(scopes == scope)
            if len(nodes) > 2 * VECTORS and degrees[nodes].sum() > 2 * len(nodes):
                part = graph.subgraph(nodes)
                masses = part.reweighted(np.abs(part.weights)).degrees()
                matrix = scaled(part, masses + masses.mean())
                values, vectors = leading(matrix, VECTORS, seed=seed, tolerance=0.05, products=100)
                least = int(np.argmax(-np.diff(values[trivial : VECTORS - TRIES]))) + 2
                for k, parts in zip(np.add(more, least).tolist(), tries, strict=True):
                    labels = kmeans(unit_rows(vectors[:, : k - 1 + trivial]), k, seed, restarts=3)
                    parts[nodes] = parts.max() + 1 + labels
        yield from tries


def _weightings(entries: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """Ties with their repeats; then each mark that varies, against its mean. Each comes with the
    number of its leading eigenvectors that show activity alone."""
    contacts, weight = (entries[mark].astype(np.float32) for mark in ("contacts", "weight"))
    if len(entries):
        yield 1 + (contacts - contacts.min()) / 2, 1
        for mark in (contacts, weight):
            if mark.std() > 0.5:
                yield mark - mark.mean(), 0
