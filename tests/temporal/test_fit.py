from itertools import islice, product

import numpy as np
import pytest
from scipy.special import logsumexp

import shoal
from shoal.algorithms.scores import accuracy
from shoal.algorithms.simulation import Model, Simulation
from shoal.algorithms.temporal.blocks import Blocks, Given, Spacetime
from shoal.algorithms.temporal.bp import BeliefPropagation
from shoal.algorithms.temporal.chains import Chains
from shoal.algorithms.temporal.vem import VariationalEM
from tests.temporal.streams import adjacency, record

MODEL = Blocks(
    np.array([0.7, 0.3]), np.array([[0.9, 0.1], [0.35, 0.65]]), np.array([[0.5, 0.1], [0.1, 0.3]])
)
FIXED = Given(MODEL.transitions, MODEL.blocks)


def independent(n, k, inside, between, drift):
    return Model(n, k, Chains(*(inside, between) * 3), drift=drift)


def small(n, steps):
    snapshots, _ = record(independent(n, 2, 0.5, 0.2, 0.2), steps)
    step = np.repeat(np.arange(steps), [len(edges) for edges in snapshots])
    graph = Spacetime.of(n, steps, step, *np.concatenate(snapshots).T)
    beliefs = np.random.default_rng(0).dirichlet([1, 1], (steps, n))
    return graph, np.array([adjacency(edges, n) for edges in snapshots]), beliefs


def test_a_step_of_vem_is_coordinate_ascent_over_every_path():
    graph, A, beliefs = small(n := 6, steps := 4)
    solver = VariationalEM(graph, beliefs.copy(), MODEL, Given())
    solver.step()
    paths = np.array(list(product(range(2), repeat=steps)))
    posteriors = np.empty((n, len(paths)))

    def logs(model):
        prior = np.log(model.initial[paths[:, 0]])
        prior += np.log(model.transitions[paths[:, :-1], paths[:, 1:]]).sum(axis=1)
        edge = np.log(np.where(A[..., None, None], model.blocks, 1 - model.blocks))
        return prior, edge * (1 - np.eye(n))[:, :, None, None]

    prior, edge = logs(MODEL)
    for node in range(n):
        emission = np.einsum("tjkl,tjl->tk", edge[:, node], beliefs)
        score = prior + emission[np.arange(steps), paths].sum(axis=1)
        posteriors[node] = np.exp(score - logsumexp(score))
        beliefs[:, node] = np.einsum("p,ptk->tk", posteriors[node], np.eye(2)[paths])
    assert np.allclose(solver.beliefs, beliefs)

    hot = np.eye(2)[paths]
    moves = np.einsum("ip,ptk,ptl->kl", posteriors, hot[:, :-1], hot[:, 1:])
    links, pairs = (
        np.einsum("tik,tij,tjl->kl", beliefs, M, beliefs) for M in (A, A * 0 + 1 - np.eye(n))
    )
    assert np.allclose(solver.model.transitions, moves / moves.sum(axis=1)[:, None])
    assert np.allclose(solver.model.blocks, links / pairs)
    prior, edge = logs(solver.model)
    bound = np.sum(posteriors * (prior - np.log(posteriors)))
    bound += np.einsum("tik,tijkl,tjl", beliefs, edge, beliefs) / 2
    assert solver.scores[-1] == pytest.approx(bound)


def test_bp_reaches_the_fixed_point_of_the_dense_equations():
    graph, A, beliefs = small(n := 8, steps := 3)
    solver = BeliefPropagation(graph, beliefs.copy(), MODEL, FIXED)
    for _ in range(100):
        solver.sweep(np.arange(steps))
    initial, pi, p = MODEL
    spatial = np.repeat(beliefs[:, :, None], n, axis=2)
    onward, backward = beliefs.copy(), beliefs.copy()

    def unit(x):
        return x / x.sum(axis=-1, keepdims=True)

    for _, t, i in product(range(100), range(steps), range(n)):
        past = onward[t - 1, i] @ pi if t else initial
        future = pi @ backward[t + 1, i] if t < steps - 1 else 1
        heard = np.where(A[t, i][:, None], spatial[t, :, i] @ p, 1)
        local = heard.prod(axis=0) * np.exp(-p @ (beliefs[t].sum(axis=0) - beliefs[t, i]))
        beliefs[t, i] = unit(local * past * future)
        spatial[t, i] = unit(beliefs[t, i] / heard)
        onward[t, i], backward[t, i] = unit(local * past), unit(local * future)
    assert np.allclose(solver.beliefs, beliefs)


@pytest.mark.parametrize("drift", [0.05, 0.3])
@pytest.mark.parametrize("method", ["vem", "bp"])
def test_labels_k_and_parameters_are_recovered(method, drift):
    snapshots, truth = record(independent(300, 3, 0.06, 0.01, drift), 20)
    found = shoal.fit(snapshots, method)
    right = accuracy(np.concatenate([p.labels for p in found]), truth.ravel())
    assert found.parameters["k"] == 3
    assert right > 0.97
    assert np.mean([p.confidence for p in found]) == pytest.approx(right, abs=0.01)
    assert np.allclose(found.parameters["blocks"], 0.01 + 0.05 * np.eye(3), rtol=0.08)
    wanted = (1 - drift) * np.eye(3) + drift / 3
    assert np.allclose(found.parameters["transitions"], wanted, atol=0.03)


@pytest.mark.parametrize("seed", range(4))
def test_the_bound_of_vem_never_falls(seed):
    snapshots, _ = record(independent(100, 3, 0.06, 0.02, 0.1), 8, seed)
    bounds = shoal.fit(snapshots, "vem", k=3 + seed % 2).parameters["bounds"]
    assert len(bounds) > 5
    assert np.diff(bounds).min() > -1e-6


@pytest.mark.parametrize("method", ["vem", "bp"])
def test_noise_is_one_community_and_lasting_edges_are_no_more(method):
    noise, _ = record(independent(200, 2, 0.02, 0.02, 0), 8)
    assert shoal.fit(noise, method).parameters["k"] == 1
    slow, _ = record(Model.planted(400, 4, degree=8, p11=0.9, q11=0.9), 20)
    assert shoal.fit(slow, method).parameters["k"] == 4


@pytest.mark.parametrize("method", ["vem", "bp"])
def test_given_parameters_are_held_and_name_the_communities(method):
    random, truth = np.random.default_rng(0), np.repeat([0, 1], 50)
    blocks = np.array([[0.05, 0.01], [0.01, 0.2]])
    chances = blocks[truth][:, truth]
    snapshots = [np.argwhere(np.triu(random.random((100, 100)) < chances, 1)) for _ in range(6)]
    for order in ([0, 1], [1, 0]):
        found = shoal.fit(snapshots, method, blocks=blocks[order][:, order], drift=0.01)
        assert found.parameters["blocks"] == blocks[order][:, order].tolist()
        assert np.array_equal(found[3].labels, np.array(order)[truth])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "em"}, "vem or bp"),
        ({"k": 0}, "k must be"),
        ({"blocks": (0.5, 0.1)}, "give k"),
        ({"blocks": [[0.5, 0.1], [0.2, 0.5]]}, "symmetric"),
        ({"transitions": [[0.5, 0.1], [0.2, 0.5]]}, "sum to 1"),
        ({"drift": 2}, "drift"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(shoal.ShoalError, match=cause):
        shoal.fit([[(0, 1), (1, 2)]], **options)


def test_a_fit_too_large_for_memory_is_refused():
    with pytest.raises(shoal.ShoalError, match="too many to fit"):
        shoal.fit([np.arange(200_000).reshape(-1, 2), *[[]] * 2000])


@pytest.mark.parametrize("method", ["vem", "bp"])
def test_the_absent_have_no_label_and_form_no_community(method):
    simulation = Simulation(Model.planted(200, 3, 8, 0.1, 0.02, 0.004, churn=0.1))
    steps = [(e, simulation.ids.copy(), simulation.labels.copy()) for e in islice(simulation, 12)]
    fit = shoal.fit([edges for edges, _, _ in steps], method)
    assert fit.parameters["k"] == 3
    for found, (_, ids, truth) in zip(fit, steps, strict=True):
        labels, there = found.to_dict(), np.isin(found.nodes, ids)
        assert accuracy([labels.get(node, -1) for node in ids], truth) > 0.98
        assert np.mean(found.labels[~there] == -1) > 0.98
        assert np.isnan(found.confidence[found.labels < 0]).all()


def test_a_long_pause_is_an_absence_and_a_sparse_stream_has_none():
    snapshots = list(islice(Simulation(Model.planted(100, 2, degree=8)), 20))
    snapshots[5:15] = [edges[(edges >= 20).all(axis=1)] for edges in snapshots[5:15]]
    absent = np.array([found.labels < 0 for found in shoal.fit(snapshots, k=2)])
    assert absent[5:15, :20].all() and absent.sum() <= 205
    sparse = islice(Simulation(Model.planted(1000, 2, degree=0.4)), 20)
    assert all(found.labels.min() >= 0 for found in shoal.fit(sparse, k=2, iterations=3))


def test_removals_are_refused_and_ids_come_back_as_given():
    with pytest.raises(shoal.ShoalError, match="removals"):
        shoal.fit([{"source": [1], "target": [2], "op": ["remove"]}])
    assert set(shoal.fit([[((0, 1), (1, 1))]] * 2)[0].nodes) == {(0, 1), (1, 1)}
