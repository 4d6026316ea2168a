import math
from itertools import islice, product

import numpy as np
import pytest

import shoal
from shoal.algorithms import theory
from shoal.algorithms.simulation import Model, Simulation
from shoal.algorithms.temporal.chains import Chains
from tests.temporal.streams import run


@pytest.mark.parametrize("seed", range(5))
def test_divergence_is_the_sum_over_every_path(seed):
    chains = Chains(*np.random.default_rng(seed).random(6))
    table, overlap = chains.table(), 0
    for path in product((0, 1), repeat=seed + 1):
        states = (0, *(1 + bit for bit in path[:-1]))
        overlap += math.sqrt(table[:, states, path].prod())
    assert theory.divergence(chains, seed + 1) == pytest.approx(-2 * math.log(overlap))


def test_divergence_has_the_sparse_limit_and_survives_long_runs():
    p01, q01, p11, q11 = 3e-6, 1e-6, 0.7, 0.3
    hellinger = 1 - math.sqrt((1 - p11) * (1 - q11)) / (1 - math.sqrt(p11 * q11))
    rate = (math.sqrt(p01) - math.sqrt(q01)) ** 2 + 2 * hellinger * math.sqrt(p01 * q01)
    chains = Chains.of((p01, p11), (q01, q11))
    assert theory.divergence(chains, 10**9) == pytest.approx(10**9 * rate, rel=1e-3)


def oracle_error(model, steps, seed):
    """Label each node by the exact likelihood, given everybody else's true label."""
    simulation, n = Simulation(model, seed), model.nodes
    ratios, state, evidence = model.chains.log_ratios(), np.zeros((n, n), int), np.zeros((n, n))
    for edges in islice(simulation, steps):
        now = np.zeros((n, n), int)
        now[edges[:, 0], edges[:, 1]] = now[edges[:, 1], edges[:, 0]] = 1
        evidence += ratios[state, now]
        state = 1 + now
    np.fill_diagonal(evidence, 0)
    scores = evidence @ np.eye(model.k)[simulation.labels]
    return np.mean(scores.argmax(axis=1) != simulation.labels)


@pytest.mark.parametrize(
    ("k", "P", "Q", "steps"),
    [
        (2, (0.004, 0.6), (0.002, 0.3), 5),
        (4, (0.006, 0.5), (0.002, 0.5), 12),
        (3, (0.002, 0.8), (0.008, 0.2), 4),
    ],
)
def test_the_oracle_error_is_near_that_of_simulation(k, P, Q, steps):
    measured = [oracle_error(Model(600, k, Chains.of(P, Q)), steps, seed) for seed in range(6)]
    plan = shoal.plan(P, Q, 600, k, snapshots=steps)
    assert 1 / 1.6 < np.mean(measured) / plan.oracle_error < 1.6
    assert plan.oracle_error < plan.error


@pytest.mark.parametrize(
    ("k", "P", "Q"), [(2, (0.002, 0.6), (0.001, 0.3)), (5, (0.003, 0.5), (0.0005, 0.5))]
)
def test_a_tracker_takes_about_the_snapshots_planned(k, P, Q):
    needed = shoal.plan(P, Q, 1000, k, accuracy=0.98).snapshots_needed
    model = Model(1000, k, Chains.of(P, Q))
    errors = [
        1 - run(model, round(needed * share), method="known", k=k, P=P, Q=Q)[1]
        for share in (0.6, 1.6)
    ]
    assert errors[0] > 0.02 > errors[1]


@pytest.mark.parametrize("method", ["auto", "learned"])
def test_a_checkpoint_gives_the_plan_of_the_true_parameters(tmp_path, method):
    P, Q = (0.004, 0.5), (0.001, 0.3)
    tracker, _ = run(Model(600, 3, Chains.of(P, Q)), 60, method=method, k=3)
    tracker.save(tmp_path / "saved")
    plan = shoal.plan(checkpoint=tmp_path / "saved")
    assert plan == shoal.plan(checkpoint=tracker)
    assert (plan.n, plan.k) == (600, 3)
    assert plan.snapshots_needed == pytest.approx(
        shoal.plan(P, Q, 600, 3).snapshots_needed, rel=0.2
    )


def test_the_snapshots_needed_are_the_first_that_suffice():
    setting = {"P": [[0.998, 0.002], [0.4, 0.6]], "Q": (0.001, 0.3), "n": 1000, "k": 3}
    plan = shoal.plan(**setting, accuracy=0.95)
    assert plan.error <= 0.05 < shoal.plan(**setting, snapshots=plan.snapshots_needed - 1).error
    exact = shoal.plan(**setting, snapshots=plan.snapshots_for_exact_recovery)
    assert exact.error_rate == pytest.approx(1 / 1000, rel=0.3)


def test_equal_chains_are_never_told_apart_and_disjoint_ones_at_once():
    never = shoal.plan((0.01, 0.5), (0.01, 0.5), 100, 4)
    assert never.snapshots_needed is None
    assert never.error == pytest.approx(0.75, abs=1e-4)
    assert shoal.plan((1, 1), (0, 0), 100, 4).snapshots_needed == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"P": None}, "P is missing"),
        ({"P": [[0.5, 0.1], [0.5, 0.5]]}, "row of P"),
        ({"Q": (0.1, 1.5)}, "Q11"),
        ({"Q": "often"}, "Q must be"),
        ({"k": 1}, "k must be"),
        ({"accuracy": 95}, "accuracy"),
        ({"snapshots": 0}, "snapshots"),
    ],
)
def test_bad_settings_are_named(options, cause):
    with pytest.raises(shoal.ShoalError, match=cause):
        shoal.plan(**{"P": (0.1, 0.5), "Q": (0.05, 0.5), "n": 100, "k": 2} | options)
