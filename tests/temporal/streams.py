"""Streams for the tests of the temporal methods."""

from itertools import combinations, islice

import numpy as np

import shoal
from shoal.algorithms.scores import accuracy
from shoal.algorithms.simulation import Simulation


def run(model, steps, seed=0, **settings):
    """A tracker after some simulated snapshots, and its accuracy."""
    simulation, tracker = Simulation(model, seed), shoal.Tracker(**settings)
    for edges in islice(simulation, steps):
        tracker.update(edges)
    found = tracker.partition()
    return tracker, accuracy(found.labels, simulation.labels[found.nodes])


def record(model, steps, seed=0):
    """Some snapshots, and the true labels at each."""
    simulation = Simulation(model, seed)
    pairs = [(edges, simulation.labels.copy()) for edges in islice(simulation, steps)]
    return [edges for edges, _ in pairs], np.array([labels for _, labels in pairs])


def adjacency(edges, n):
    matrix = np.zeros((n, n), int)
    matrix[edges[:, 0], edges[:, 1]] = matrix[edges[:, 1], edges[:, 0]] = 1
    return matrix


def cliques(*groups):
    return [pair for group in groups for pair in combinations(group, 2)]


def groups(partition):
    """A partition as a set of sets, whatever its ids."""
    return {
        frozenset(partition.nodes[partition.labels == label].tolist())
        for label in set(partition.labels.tolist())
    }
