"""Simulated streams with habits: following one, and scoring labels against its teams."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import sparse

from benchmarks import peers
from benchmarks.harness import timed
from shoal import Partition, Tracker
from shoal.algorithms.scores import classification_error
from shoal.connectors.habits import Habits
from shoal.state.edges import Edges

# Modularity sees small teams only at a resolution in proportion to their number.
RESOLUTIONS_PER_TEAM = (0.1, 0.14, 0.2)


class Fit(NamedTuple):
    """A peer's run."""

    error: float
    seconds: float
    resolution: float


def tracker_for(habits: Habits) -> Tracker:
    return Tracker(directed=habits.directed, bipartite=habits.bipartite, lasting=habits.lasting)


def update_times(tracker: Tracker, snapshots: Iterable[Edges], count: int) -> np.ndarray:
    """The seconds that each of some updates takes, with all its upkeep."""
    return np.array([timed(lambda e=e: tracker.update(e))[0] for e in islice(snapshots, count)])


def of_members(found: Partition, n: int) -> np.ndarray:
    """The labels of members 0 to n - 1, with -1 for those that are missing."""
    members = (
        found.nodes < n if found.side is None else (found.nodes < n) & (found.side == "source")
    )
    labels = np.full(n, -1)
    labels[found.nodes[members].astype(np.int64)] = found.labels[members]
    return labels


def least_error(tracker: Tracker, truth: np.ndarray) -> float:
    """The share of members mislabelled at the level that fits best."""
    levels = (of_members(level, len(truth)) for level in tracker.levels())
    return min(classification_error(labels, truth) for labels in levels)


def summed(snapshots: list[Edges], habits: Habits, decay: float) -> sparse.coo_array:
    """The graph that a peer gets: undirected, with any second mode numbered after the first."""
    n = max(int(end.max(initial=habits.nodes)) for edges in snapshots for end in edges[:2]) + 1
    if habits.bipartite:
        snapshots = [edges._replace(target=edges.target + n) for edges in snapshots]
    return peers.decayed(snapshots, n * (1 + habits.bipartite), 1.0 if habits.lasting else decay)


def best_plm(graph: sparse.coo_array, teams: np.ndarray) -> Fit:
    """PLM at the resolution that finds the teams best, chosen with the truth in hand."""
    fits = []
    for resolution in (teams.max() + 1) * np.array(RESOLUTIONS_PER_TEAM):
        seconds, labels = timed(peers.plm(graph, resolution))
        fits.append(Fit(classification_error(labels[: len(teams)], teams), seconds, resolution))
    return min(fits)
