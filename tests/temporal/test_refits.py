"""`persistent`, `rates` and `semi-supervised`."""

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

import shoal
from shoal.algorithms.simulation import Model
from shoal.algorithms.temporal.chains import Chains
from tests.temporal.streams import adjacency, groups, record, run


def partition(labels):
    return shoal.Partition(np.arange(len(labels)), labels, np.ones(len(labels)))


def test_persistent_splits_as_the_dense_normalised_matrix_does():
    snapshots, _ = record(Model(80, 2, Chains.steady(0.2, 0.05, 0.7, 0.3)), 6)
    tracker = shoal.Tracker(2, "persistent", alpha=1, beta=3, refresh=0, matrix="normalised")
    W = last = np.zeros((80, 80), int)
    for edges in snapshots:
        tracker.update(edges)
        now = adjacency(edges, 80)
        W, last = W + now * (1 - last) + 3 * now * last, now
    side = np.linalg.eigh(W / np.sqrt(np.outer(W.sum(0), W.sum(0))))[1][:, -2] > 0
    assert groups(tracker.partition()) == groups(partition(side.astype(int)))
    heaviest = tracker.explain(0)["neighbours"][0]
    assert heaviest["weight"] == W[0].max() == W[0, heaviest["node"]]


def test_persistent_learns_to_weigh_what_summing_misses():
    model = Model(200, 2, Chains.steady(0.02, 0.02, 0.8, 0.2))
    tracker, accuracy = run(model, 60, k=2, method="persistent")
    assert accuracy > 0.98
    assert tracker.parameters["alpha"] == 0
    assert tracker.parameters["beta"] == pytest.approx(np.log(4), rel=0.1)
    assert run(model, 60, k=2, method="persistent", alpha=1, beta=1)[1] < 0.8


@pytest.mark.parametrize(
    ("year", "wanted"),
    [
        (2011, (7.57e-4, 3.32e-5, 0.626, 0.523, 2.88, 0.181)),
        (2013, (1.46e-3, 1.39e-5, 0.644, 0.602, 4.54, 0.068)),
    ],
)
@pytest.mark.slow
def test_the_estimator_gives_the_schools_rates(data, year, wanted):
    from benchmarks.reproduce.schools import table_row

    assert table_row(data, year) == pytest.approx(wanted, rel=0.02)


@pytest.mark.parametrize("steps", [60, 400])
def test_rates_gives_the_components_of_the_pairs_nearer_to_p(steps):
    chains, n = Chains.steady(0.2, 0.2, 0.9, 0.2), 24
    options = {"P": chains[2::2], "Q": chains[3::2], "margin": 0, "refresh": 0}
    tracker, state, M = shoal.Tracker(method="rates", **options), np.zeros((n, n), int), 0
    for edges in record(Model(n, 3, chains), steps)[0]:
        tracker.update(edges)
        M += chains.log_ratios()[state, adjacency(edges, n)]
        state = 1 + adjacency(edges, n)
    assert groups(tracker.partition()) == groups(partition(connected_components(M > 0)[1]))


@pytest.mark.parametrize(
    "chains", [Chains.steady(0.1, 0.03, 0.6, 0.4), Chains.steady(0.2, 0.2, 0.8, 0.3)]
)
def test_rates_finds_k_and_the_chains(chains):
    tracker, accuracy = run(Model(60, 3, chains), 1000, method="rates")
    assert accuracy == 1
    assert tracker.method.chains[2:] == pytest.approx(chains[2:], rel=0.05)


@pytest.mark.parametrize("k", [2, 5])
def test_semi_supervised_follows_drift_that_persistent_lags_behind(k):
    model = Model.planted(500, k, degree=16, mixing=0.2, drift=0.05)
    tracker, accuracy = run(model, 40, k=k, method="semi-supervised")
    assert accuracy > 0.93
    assert run(model, 40, k=k, method="persistent")[1] < 0.8
    assert tracker.parameters["P"][1][1] == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"method": "known"}, "needs P and Q"),
        ({"method": "known", "P": (0.1, 2), "Q": (0.1, 0.5)}, "P11"),
        ({"method": "learned", "k": 10**6}, "k up to"),
        ({"method": "learned", "degree_corrected": "no"}, "degree_corrected"),
        ({"method": "persistent", "alpha": 1}, "beta"),
        ({"method": "persistent", "alpha": 0, "beta": 0}, "both 0"),
        ({"method": "persistent", "matrix": "dense"}, "matrix"),
        ({"method": "rates", "P": (0.1, 0.5)}, "Q must be"),
        ({"method": "rates", "refresh": -1}, "refresh"),
        ({"method": "semi-supervised", "trust": 0}, "trust"),
    ],
)
def test_bad_options_are_named(settings, cause):
    with pytest.raises(shoal.ShoalError, match=cause):
        shoal.Tracker(**settings)
