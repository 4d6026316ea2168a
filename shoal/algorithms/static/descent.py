"""One round of Louvain or Leiden: down through ever coarser graphs, and back up."""

from typing import NamedTuple

import numpy as np
from numpy import uint32

from shoal.algorithms.arrays import renumber
from shoal.algorithms.graph import Graph
from shoal.algorithms.jit import kernel
from shoal.algorithms.static.coarsen import coarsen, summed
from shoal.algorithms.static.moves import LEAST_SLACK, MOST_SLACK, move_nodes
from shoal.algorithms.static.refinement import refine


class Gains(NamedTuple):
    """Modularity gained on coarser graphs, and then by single nodes."""

    merged: float
    moved: float


def descend(
    graph: Graph,
    degrees: np.ndarray,
    labels: np.ndarray,
    resolution: float,
    state: np.ndarray,
    grain: float | None = None,
    skews: np.ndarray | None = None,
) -> Gains:
    """Improve in place labels whose nodes have had their moves, by moving whole communities or,
    given a `grain`, their parts. Where that changes much, the nodes then move again."""
    parts, count = labels, renumber(labels)
    if grain and count < graph.n:
        parts = refine(graph, degrees, labels, resolution, grain, state, skews)
        count = renumber(parts)
    if count == graph.n:
        return Gains(0.0, 0.0)
    before, volumes = np.empty(count, np.int32), np.zeros(count)
    _lower(labels, degrees, parts, before, volumes)
    coarse, after = coarsen(graph, parts, count), before.copy()
    leans = summed(skews, parts)
    merged = move_nodes(coarse, volumes, after, resolution, state, skews=leans)
    if merged or grain:
        merged += sum(descend(coarse, volumes, after, resolution, state, grain, leans))
    if not merged:
        return Gains(0.0, 0.0)
    slack = np.empty(graph.n, np.float32)
    _lift(before, after, volumes, np.zeros(count, _FATE), parts, labels, slack)
    moved = move_nodes(graph, degrees, labels, resolution, state, slack=slack, skews=skews)
    return Gains(merged, moved)


@kernel
def _lower(
    labels: np.ndarray,
    degrees: np.ndarray,
    parts: np.ndarray,
    part_labels: np.ndarray,
    volumes: np.ndarray,
) -> None:
    for node in range(len(labels)):
        part_labels[uint32(parts[node])] = labels[node]
        volumes[uint32(parts[node])] += degrees[node]


# For each number: its volume before and after; where most of the former went, and how much.
_FATE = np.dtype([("before", "f8"), ("after", "f8"), ("heir", "i8"), ("lead", "f8")])


@kernel
def _lift(
    before: np.ndarray,
    after: np.ndarray,
    volumes: np.ndarray,
    fates: np.ndarray,
    parts: np.ndarray,
    labels: np.ndarray,
    slack: np.ndarray,
) -> None:
    """Give nodes their parts' new labels. Those whose community is much as it was may rest.

    The heir is found by Boyer and Moore's majority vote. Its lead is at most what it received.
    """
    for part in range(len(before)):
        fate, volume = fates[before[part]], volumes[part]
        fates[after[part]].after += volume
        fate.before += volume
        fate.lead += volume if fate.heir == after[part] else -volume
        if fate.lead < 0:
            fate.heir, fate.lead = after[part], -fate.lead
    for node in range(len(labels)):
        old, new = before[uint32(parts[node])], after[uint32(parts[node])]
        fate, labels[node] = fates[uint32(old)], new
        alike = fate.lead >= (1 - MOST_SLACK) * max(fate.before, fates[uint32(new)].after)
        slack[node] = LEAST_SLACK * (alike & (fate.heir == new))
