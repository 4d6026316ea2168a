"""Small streams with known answers."""

from itertools import combinations, islice

import numpy as np

from shoal import Tracker
from shoal.algorithms.scores import accuracy
from shoal.algorithms.simulation import Model, Simulation


def clique(nodes):
    return list(combinations(nodes, 2))


def draw(rng, labels, inside, between):
    """One snapshot of a block model, from a dense matrix. Nodes labelled -1 are absent."""
    chance = np.where(labels[:, None] == labels, inside, between) * np.outer(*[labels >= 0] * 2)
    return np.argwhere(np.triu(rng.random(chance.shape) < chance, 1))


def contacts(rng, teams, rates, mixing):
    """One snapshot, in which each node makes about its rate of calls. But for the share `mixing`
    they go to its own team, and a node is called as often as it calls."""
    callers = np.repeat(np.arange(len(teams)), rng.poisson(rates))
    keys = np.where(rng.random(len(callers)) < mixing, -1, teams[callers])
    callers = callers[np.argsort(keys, kind="stable")]
    return np.column_stack([callers, callers[np.lexsort((rng.random(len(keys)), np.sort(keys)))]])


def planted(steps, seed=0, **settings):
    """Each snapshot of a simulation, with the true community of each id."""
    simulation = Simulation(Model.planted(**settings), seed)
    for edges in islice(simulation, steps):
        yield edges, dict(zip(simulation.ids.tolist(), simulation.labels.tolist(), strict=True))


def error(tracker, truth):
    if not isinstance(truth, dict):
        truth = {node: label for node, label in enumerate(truth.tolist()) if label >= 0}
    found = tracker.partition().to_dict()
    labels = np.array([found.get(node, -1) for node in truth])
    return 1 - accuracy(labels, np.array(list(truth.values())))


def feed(tracker, snapshots):
    """The events of some snapshots."""
    return [event for edges in snapshots for event in tracker.update(edges).events]


def tracked(snapshots, **settings):
    feed(tracker := Tracker(**settings), snapshots)
    return tracker


def groups(tracker):
    return sorted(map(sorted, tracker.partition().to_sets()))
