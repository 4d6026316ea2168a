"""Changing earlier communities only where the graph clearly asks for it.

Modularity has many partitions of nearly the same score, so a search that takes every gain wanders
among them. Here each kind of change must win by a margin.
"""

from typing import Any

import numpy as np

from shoal.algorithms.arrays import renumber
from shoal.algorithms.connectivity import components
from shoal.algorithms.graph import Graph
from shoal.algorithms.static.coarsen import coarsen, summed
from shoal.algorithms.static.descent import descend
from shoal.algorithms.static.moves import move_nodes

# To leave its community, a node or a group must gain this share of its degree.
INERTIA = 0.2
# A split must hold at a resolution this many times lower, and a merge at one as much higher.
HYSTERESIS = 1.5


def settle(
    graph: Graph,
    degrees: np.ndarray,
    skews: np.ndarray | None,
    labels: np.ndarray,
    resolution: float,
    state: np.ndarray,
) -> None:
    """Move, in place, the few nodes that a search has left where `revise` would not."""
    move_nodes(graph, degrees, labels, resolution, state, skews=skews, inertia=INERTIA / 2)


def revise(
    graph: Graph,
    degrees: np.ndarray,
    skews: np.ndarray | None,
    earlier: np.ndarray,
    fresh: np.ndarray,
    resolution: float,
    state: np.ndarray,
    keep_count: bool,
) -> np.ndarray:
    """Labels from 0 up, of connected communities unless their count must be kept.

    `earlier` are int32 labels below n. Where the `fresh` ones cut a community, the pieces may move
    or split off as wholes.
    """

    def move(groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
        coarse, volumes, leans, homes = contract(graph, groups, labels)
        move_nodes(coarse, volumes, homes, resolution, state, keep_count, None, leans, INERTIA)
        renumber(homes)
        return homes[groups]

    def join(edges: Graph, groups: np.ndarray, resolution: float) -> np.ndarray:
        coarse, volumes, leans, homes = contract(edges, groups, groups)
        move_nodes(coarse, volumes, homes, resolution, state, skews=leans)
        descend(coarse, volumes, homes, resolution, state, skews=leans)
        renumber(homes)
        return homes[groups]

    def contract(edges: Graph, groups: np.ndarray, labels: np.ndarray) -> tuple[Any, ...]:
        homes = np.empty(groups.max() + 1, np.int32)
        homes[groups] = labels
        volumes = np.bincount(groups, degrees)
        return coarsen(edges, groups, len(homes)), volumes, summed(skews, groups), homes

    def pieces(labels: np.ndarray) -> np.ndarray:
        return components(graph.within(labels), fresh)

    nodes = np.arange(graph.n, dtype=np.int32)
    labels = move(nodes, earlier)
    labels = move(pieces(labels), labels)
    if keep_count:
        return move(nodes, labels)
    labels = join(graph.within(labels), pieces(labels), resolution / HYSTERESIS)
    labels = join(graph, labels, resolution * HYSTERESIS)
    return components(graph, move(nodes, labels))
