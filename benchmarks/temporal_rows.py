"""`learned` beside a dense NumPy version, and how the other methods grow with the edges."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np

import shoal
from benchmarks.harness import Row, timed
from shoal.algorithms.scores import accuracy
from shoal.algorithms.simulation import Model, Simulation
from shoal.algorithms.temporal.chains import Chains
from shoal.algorithms.temporal.estimates import estimate, evidence, unfold

K = 4


def _stream(model: Model, steps: int, seed: int) -> tuple[list[np.ndarray], np.ndarray]:
    simulation = Simulation(model, seed)
    return list(islice(simulation, steps)), simulation.labels


def _track(snapshots: list[np.ndarray], method: str, **settings: object) -> shoal.Partition:
    tracker = shoal.Tracker(K, method, **settings)
    for edges in snapshots:
        tracker.update(edges)
    return tracker.partition()


def _dense_learned(snapshots: list[np.ndarray], labels: np.ndarray) -> np.ndarray:
    """Algorithm 16 on n x n float32 matrices of counts, with BLAS for the sums per community."""
    n, labels = len(labels), labels.copy()
    counts = np.zeros((4, n, n), np.float32)
    onsets, persistences, first, live = counts
    for t, edges in enumerate(snapshots):
        now = np.zeros((n, n), np.float32)
        now[edges[:, 0], edges[:, 1]] = now[edges[:, 1], edges[:, 0]] = 1
        kept = now * live
        persistences += kept
        onsets += now - kept
        live[:] = now
        if not t:
            first[:] = now
        members = np.eye(K, dtype=np.float32)[labels]
        blocks = members.T @ (counts @ members) / 2
        inside = np.einsum("ckk->c", blocks)
        sizes = members.sum(axis=0, dtype=np.float64)
        pairs = np.array([sizes @ (sizes - 1), n * n - sizes @ sizes]) / 2
        pooled = unfold(np.array([inside, blocks.sum(axis=(1, 2)) - inside]), t + 1, pairs)
        weights, silence = evidence(estimate(pooled), t + 1)
        M = np.tensordot(weights.astype(np.float32), counts, 1) + np.float32(silence)
        np.fill_diagonal(M, 0)
        scores = M @ members
        for node in np.unique(edges):
            if (best := scores[node].argmax()) != labels[node]:
                scores[:, labels[node]] -= M[node]
                scores[:, best] += M[node]
                labels[node] = best
    return labels


def learned(scale: float, seed: int) -> Iterator[Row]:
    n = max(int(5000 * scale), 100)
    snapshots, truth = _stream(Model.planted(n, K, degree=3, mixing=0.3), 30, seed)
    random = np.random.default_rng(seed)
    start = np.where(random.random(n) < 0.3, truth, random.integers(K, size=n))
    init = shoal.Partition(np.arange(n), start.copy(), np.ones(n))
    work = partial(_track, snapshots, "learned", init=init, degree_corrected=False)
    work()
    seconds, found = timed(work, 5)
    peer_seconds, labels = timed(partial(_dense_learned, snapshots, start))
    ours, theirs = accuracy(found.labels, truth[found.nodes]), accuracy(labels, truth)
    yield Row(
        f"learned, {n:,} nodes, 30 snapshots",
        seconds,
        "dense NumPy",
        peer_seconds,
        quality=f"accuracy {ours:.3f} against {theirs:.3f}",
    )


def _case(method: str, nodes: int) -> tuple[Model, int]:
    """A model that suits the method, and the snapshots that it needs."""
    if method == "rates":
        # Each pair's own rates must tell, so the graph is dense: edges go as nodes squared.
        return Model(round(nodes**0.5 * 2), K, Chains.steady(0.2, 0.02, 0.8, 0.3)), 200
    if method in ("vem", "bp"):
        mu, nu = Model.planted(nodes, K, degree=8).chains[:2]
        return Model(nodes, K, Chains(*(mu, nu) * 3), drift=0.05), 10
    drift = 0.02 if method == "semi-supervised" else 0
    return Model.planted(nodes, K, degree=12, drift=drift), 10


def scaling(method: str, scale: float, seed: int) -> Iterator[Row]:
    times, scores, sizes = [], [], []
    for factor in (1, 10):
        model, steps = _case(method, max(int(10_000 * scale), 200) * factor)
        snapshots, truth = _stream(model, steps, seed)

        def work(snapshots: list[np.ndarray] = snapshots) -> shoal.Partition:
            if method in ("vem", "bp"):
                return shoal.fit(snapshots, method, K)[-1]
            return _track(snapshots, method)

        if factor == 1:
            work()
        seconds, found = timed(work, 2)
        times.append(seconds)
        scores.append(accuracy(found.labels, truth[found.nodes]))
        sizes.append(sum(map(len, snapshots)))
    yield Row(
        f"{method}, {sizes[1]:,} edges",
        times[1],
        f"itself, {sizes[0]:,} edges",
        times[0],
        quality=f"accuracy {scores[1]:.3f}, and {scores[0]:.3f} at the smaller size",
    )


ROWS: dict[str, Callable[[float, int], Iterator[Row]]] = {
    "learned": learned,
    **{
        method: partial(scaling, method)
        for method in ("persistent", "rates", "semi-supervised", "vem", "bp")
    },
}
