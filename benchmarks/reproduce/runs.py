"""Accuracy on simulated streams."""

from itertools import islice
from typing import Any

import numpy as np

import shoal
from shoal.algorithms.scores import accuracy
from shoal.algorithms.simulation import Model, Simulation

RUNS = 20


def given(model: Model) -> dict[str, Any]:
    """The model's P and Q, as a method's options."""
    return {"P": model.chains[2::2], "Q": model.chains[3::2]}


def curve(model: Model, steps: int, method: str, **settings: Any) -> np.ndarray:
    """The mean accuracy after each snapshot, over the nodes seen so far.

    The method "snapshot" is spectral clustering of each snapshot by itself.
    """
    scores = np.empty((RUNS, steps))
    for seed in range(RUNS):
        simulation = Simulation(model, seed)
        tracker = method != "snapshot" and shoal.Tracker(model.k, method, seed=seed, **settings)
        for t, edges in enumerate(islice(simulation, steps)):
            if tracker:
                tracker.update(edges)
            found = (
                tracker.partition() if tracker else shoal.detect(edges, "spectral", model.k, seed)
            )
            scores[seed, t] = accuracy(found.labels, simulation.labels[found.nodes])
    return scores.mean(axis=0)


def reaches(scores: np.ndarray, level: float = 0.99) -> float:
    """The first snapshot, counted from 1, with this accuracy; infinity if there is none."""
    return int(np.argmax(scores >= level)) + 1 if scores.max() >= level else np.inf
