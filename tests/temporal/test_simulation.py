from itertools import islice

import numpy as np
import pytest

from shoal import ShoalError
from shoal.algorithms.simulation import Model, Simulation
from shoal.algorithms.temporal.chains import Chains


def dense(edges, n):
    matrix = np.zeros((n, n), bool)
    matrix[edges[:, 0], edges[:, 1]] = True
    return matrix


@pytest.mark.parametrize("drift", [0, 0.05])
@pytest.mark.parametrize(
    "chains", [Chains(0.4, 0.1, 0.3, 0.05, 0.7, 0.2), Chains(0.01, 0.01, 0.002, 0.001, 0.9, 0.5)]
)
def test_pairs_follow_their_chains(chains, drift):
    n = 300
    simulation = Simulation(Model(n, 3, chains, drift=drift), seed=1)
    upper = np.triu(np.ones((n, n), bool), 1)
    counts = np.zeros((2, 3, 2))
    state = np.zeros((n, n), int)
    for edges in islice(simulation, 60):
        now = dense(edges, n)
        assert now.sum() == len(edges) == now[upper].sum()
        apart = simulation.labels[:, None] != simulation.labels
        counts += np.bincount((apart * 6 + state * 2 + now)[upper], minlength=12).reshape(2, 3, 2)
        state = 1 + now
    trials, wanted = counts.sum(axis=2), chains.table()[..., 1]
    deviations = (counts[..., 1] - trials * wanted) / np.sqrt(trials * wanted * (1 - wanted))
    assert np.abs(deviations).max() < 4


def test_planted_has_the_degree_and_the_mixing_asked_for():
    simulation = Simulation(Model.planted(5000, 7, degree=6, mixing=0.3, size_skew=1))
    edges = list(islice(simulation, 5))[-1]
    assert 2 * len(edges) / 5000 == pytest.approx(6, rel=0.03)
    assert np.mean(np.diff(simulation.labels[edges]) != 0) == pytest.approx(0.3, abs=0.015)
    sizes = np.bincount(simulation.labels)
    assert sizes[0] / sizes[6] == pytest.approx(7, rel=0.01)


def test_degrees_follow_the_factors():
    simulation = Simulation(Model.planted(2000, 2, degree=3, degree_tail=2.5))
    degrees = np.bincount(np.concatenate(list(islice(simulation, 50))).ravel())
    assert simulation.factors.max() > 10
    assert np.corrcoef(degrees, simulation.factors)[0, 1] > 0.98


def test_members_drift_and_leave_at_their_rates():
    simulation = Simulation(Model.planted(20_000, 4, degree=1, drift=0.1, churn=0.05))
    next(simulation)
    labels = simulation.labels.copy()
    edges = next(simulation)
    assert np.mean(labels != simulation.labels) == pytest.approx(0.075, abs=0.007)
    assert np.mean(simulation.ids >= 20_000) == pytest.approx(0.05, abs=0.006)
    assert np.isin(edges, simulation.ids).all()


def test_the_seed_decides_everything():
    model = Model.planted(200, drift=0.1, churn=0.01, degree_tail=3)
    a, b, c = (np.concatenate(list(islice(Simulation(model, s), 5))) for s in (3, 3, 4))
    assert np.array_equal(a, b)
    assert not np.array_equal(a, c)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"nodes": 1}, "nodes"),
        ({"k": 2000}, "k is 2000"),
        ({"degree": 900}, "degree"),
        ({"degree": float("nan")}, "degree"),
        ({"mixing": 2}, "mixing"),
        ({"drift": -1}, "drift"),
        ({"degree_tail": 1}, "degree_tail"),
        ({"nodes": 10**12}, "at most"),
    ],
)
def test_bad_settings_are_named(options, cause):
    with pytest.raises(ShoalError, match=cause):
        Model.planted(**options)
