"""`known` and `learned`, step by step against matrices of n x n."""

import numpy as np
import pytest

import shoal
from shoal.algorithms.simulation import Model, Simulation
from shoal.algorithms.temporal.chains import Chains
from shoal.algorithms.temporal.estimates import estimate
from tests.temporal.streams import adjacency, record, run

N, K, FOUNDERS = 60, 3, 40
CHAINS = Chains(0.15, 0.06, 0.06, 0.03, 0.6, 0.3)
GIVEN = {"P": (0.06, 0.6), "Q": (0.03, 0.3), "mu": 0.15, "nu": 0.06}


class Dense:
    """Algorithms 15 and 16 with every pair's transitions counted, one snapshot at a time."""

    def __init__(self, labels, chains, corrected, forget_after=None):
        self.labels = np.append(labels, np.full(N - len(labels), -1))
        self.given, self.corrected, self.forget_after = chains, corrected, forget_after
        self.counts = np.zeros((N, N, 3, 2))
        self.state = np.zeros((N, N), int)
        self.ages, self.silence = np.zeros(N), np.zeros(N)
        self.steps = 0

    def update(self, edges, order):
        now = adjacency(edges, N)
        self.counts += np.eye(6)[2 * self.state + now].reshape(N, N, 3, 2)
        self.state, self.steps = 1 + now, self.steps + 1
        active = now.any(axis=1)
        self.ages += (self.labels >= 0) + 2 * (active & (self.labels < 0))
        M = self.matrix()
        for node in (node for node in order if active[node]):
            scores = [M[node, self.labels == k].sum() for k in range(K)]
            own = self.labels[node]
            alone = own >= 0 and np.sum(self.labels == own) == 1
            if own < 0 or (not alone and max(scores) > scores[own] + 1e-9):
                self.labels[node] = np.flatnonzero(scores > max(scores) - 1e-9)[0]
        self.silence = np.where(active, 0, self.silence + 1)
        for node in np.flatnonzero(self.silence == self.forget_after):
            self.labels[node], self.ages[node] = -1, 0
            self.counts[node] = self.counts[:, node] = 0
            self.counts[node, :, 0, 0] = self.counts[:, node, 0, 0] = 1
            self.counts[node, :, 1, 0] = self.counts[:, node, 1, 0] = self.steps - 1

    def factors(self, corrected):
        mass = self.counts[:, :, :2, 1].sum(axis=(1, 2)) if corrected else self.ages
        return mass / mass[self.labels >= 0].mean()

    def weighted(self):
        """The counts, with each pair's silence scaled to theta_i theta_j of the mean age."""
        theta, age = self.factors(self.corrected), self.ages[self.labels >= 0].mean()
        counts = self.counts.copy()
        counts[:, :, 0, 0] += np.outer(theta, theta) - 1
        counts[:, :, 1, 0] += np.outer(theta, theta) * (age - 1) - (self.steps - 1)
        return counts

    def chains(self):
        if self.given:
            return self.given
        members = self.labels[:, None] == np.arange(K)
        counts = self.weighted()
        blocks = np.einsum("ik,ijab,jl->klab", members, counts, members) / 2
        inside = np.einsum("kkab->ab", blocks)
        between = blocks.sum(axis=(0, 1)) - inside
        # A node is no pair with itself, which is taken to weigh as its community's mean does.
        own = np.sum((self.factors(self.corrected) @ members) ** 2 / members.sum(axis=0)) / 2
        inside[:2, 0] -= own * np.array([1, self.ages[self.labels >= 0].mean() - 1])
        return estimate(np.array([inside, between]))

    def matrix(self):
        return np.einsum("ijab,ab->ij", self.weighted(), self.chains().log_ratios()) * (
            1 - np.eye(N)
        )


def stream(seed, late):
    """Snapshots by number, with gaps, silent nodes and, if `late`, nodes that arrive later."""
    snapshots, _ = record(Model(N, K, CHAINS, drift=0.03, degree_tail=3), 30, seed)
    for t, edges in enumerate(snapshots):
        present = FOUNDERS + t if late else N
        away = (edges < 6).any(axis=1) & (12 < t < 24)
        if t not in (4, 9, 10, 11):
            yield t, edges[(edges.max(axis=1) < present) & ~away]


def start(seed, size):
    labels = np.random.default_rng(seed).permutation(size) % K
    return labels, shoal.Partition(np.arange(size), labels, np.ones(size))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("late", "forget_after"), [(False, None), (True, None), (True, 7)])
@pytest.mark.parametrize("corrected", [False, True])
@pytest.mark.parametrize("method", ["known", "learned"])
def test_each_step_is_that_of_the_dense_algorithm(method, corrected, late, forget_after, seed):
    labels, init = start(seed, FOUNDERS if late else N)
    options = GIVEN if method == "known" else {}
    tracker = shoal.Tracker(K, method, init, forget_after, degree_corrected=corrected, **options)
    dense = Dense(labels, CHAINS if options else None, corrected, forget_after)
    moves = forgotten = 0
    for t, edges in stream(seed, late):
        update = tracker.update(edges, t)
        found = tracker.partition()
        while dense.steps < t:
            dense.update(edges[:0], [])
        dense.update(edges, found.nodes)
        assert found.to_dict() == {i: k for i, k in enumerate(dense.labels.tolist()) if k >= 0}
        for name, value in dense.chains().describe().items():
            assert np.allclose(update.parameters[name], value, rtol=1e-9)
        node = int(edges[0, 0])
        why, M = tracker.explain(node), dense.matrix()
        assert [n["weight"] for n in why["neighbours"]] == pytest.approx(
            [M[node, n["node"]] for n in why["neighbours"]]
        )
        odds = np.exp([M[node, dense.labels == k].sum() for k in range(K)])
        for rival in why["runners_up"]:
            assert rival["probability"] == pytest.approx(odds[rival["community"]] / odds.sum())
        assert why["degree_factor"] == pytest.approx(dense.factors(True)[node])
        moves, forgotten = moves + len(update.changed), forgotten + len(update.forgotten)
    assert moves > 1.5 * N
    assert bool(forgotten) == bool(forget_after)


def test_without_late_nodes_the_dense_matrix_is_the_running_sum_of_log_ratios():
    dense, state, M = Dense(start(0, N)[0], CHAINS, False), np.zeros((N, N), int), 0
    for edges in record(Model(N, K, CHAINS), 8)[0]:
        dense.update(edges, range(N))
        M += np.log(CHAINS.table()[0] / CHAINS.table()[1])[state, adjacency(edges, N)]
        state = 1 + adjacency(edges, N)
    assert np.allclose(dense.matrix(), M * (1 - np.eye(N)))


def test_learned_finds_the_chains_and_the_degree_factors():
    model = Model.planted(1000, 3, degree=3, p11=0.7, q11=0.2, degree_tail=4)
    tracker, accuracy = run(model, 150, k=3, method="learned")
    assert accuracy > 0.99
    assert tracker.method.chains == pytest.approx(model.chains, rel=0.12)
    factors = [tracker.explain(node)["degree_factor"] for node in range(1000)]
    assert np.corrcoef(factors, Simulation(model).factors)[0, 1] > 0.97


@pytest.mark.parametrize("init", ["auto", "random"])
def test_signal_that_lies_only_in_how_long_edges_last_is_found(init):
    model = Model(600, 2, Chains.steady(0.002, 0.002, 0.8, 0.2))
    assert run(model, 80, k=2, method="learned", init=init)[1] > 0.98


@pytest.mark.parametrize("seed", range(6))
def test_random_labels_do_not_lead_to_the_largest_cut(seed):
    model = Model.planted(600, 3, degree=4, mixing=0.3)
    assert run(model, 40, seed, k=3, method="learned", init="random")[1] > 0.99


def test_learned_finds_k_and_is_as_sure_as_it_is_right():
    tracker, accuracy = run(Model.planted(2000, 4, degree=2, mixing=0.3), 12, method="learned")
    assert len(tracker.communities()) == 4
    assert tracker.partition().confidence.mean() == pytest.approx(accuracy, abs=0.03)


def test_the_sums_stay_true_through_evictions():
    tracker, _ = run(Model.planted(100, 2, degree=6), 60, k=2, method="learned", memory=1 << 16)
    method = tracker.method
    assert tracker.stats()["evicted_pairs"]
    for kept, fresh in zip(method._tally(), method._recount(method.labels, 2), strict=True):
        assert np.array_equal(kept, fresh)
