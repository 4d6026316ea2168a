import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.sparse import csr_array

from shoal.algorithms.temporal.secular import relax


@pytest.mark.parametrize("trust", [0.1, 0.5, 5])
@pytest.mark.parametrize("seed", range(3))
def test_two_communities_solve_the_secular_equation(seed, trust):
    random, n = np.random.default_rng(seed), 60
    truth = np.repeat([1, -1], n // 2)
    upper = np.triu(random.random((n, n)) < 0.25 + 0.15 * np.outer(truth, truth), 1)
    W = upper * random.choice([1.2, 0.7, -0.4], (n, n))
    W += W.T
    s = truth * random.choice([1, -1], n, p=[0.8, 0.2])
    d = np.abs(W).sum(axis=1)
    A = trust * np.eye(n) - W + W.sum() * np.outer(d, d) / d.sum() ** 2
    delta, Q = np.linalg.eigh(A / np.sqrt(np.outer(d, d)))
    b = trust * Q.T @ (s / np.sqrt(d))
    gamma = brentq(lambda g: np.sum((b / (delta - g)) ** 2) - d.sum(), -1e3, delta[0] - 1e-12)
    x = np.linalg.solve(A - gamma * np.diag(d), trust * s)

    found = relax(csr_array(W), np.column_stack([s, -s]) / 2, trust)
    assert found[:, 0] - found[:, 1] == pytest.approx(x, abs=5e-3)
