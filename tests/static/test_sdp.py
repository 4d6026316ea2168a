import cvxpy
import numpy as np
import pytest

from shoal.algorithms.static.sdp import SPARE_RANK, relax
from tests.static.graphs import dense, graph_of, planted


@pytest.mark.parametrize(("k", "inside", "between"), [(2, 0.6, 0.1), (3, 0.6, 0.2), (4, 0.2, 0.2)])
def test_the_relaxation_matches_a_conic_solver(k, inside, between):
    n = 24
    edges, _ = planted(n, k, inside, between)
    graph = graph_of(edges, np.random.default_rng(k).random(len(edges)) + 0.5, n)
    adjacency, exact = dense(graph), cvxpy.Variable((n, n), PSD=True)
    limits = [cvxpy.diag(exact) <= 1, exact @ np.ones(n) == n / k]
    best = cvxpy.Problem(cvxpy.Maximize(cvxpy.trace(adjacency @ exact)), limits).solve("SCS")

    rows = relax(graph, k + SPARE_RANK)
    ours = 1 / k + (1 - 1 / k) * rows @ rows.T
    assert ours.diagonal().max() <= 1 + 1e-5
    np.testing.assert_allclose(ours.sum(axis=1), n / k, rtol=0.01)
    assert (adjacency * ours).sum() == pytest.approx(best, rel=2e-3)
