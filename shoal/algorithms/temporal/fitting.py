"""Runs `vem` or `bp` to convergence: where it starts, and how K is chosen."""

import math
from collections.abc import Iterator

import numpy as np

from shoal.algorithms.scratch import scratch
from shoal.algorithms.static import cluster
from shoal.algorithms.temporal.blocks import Blocks, Given, Spacetime, exposure, maximise, redraws
from shoal.algorithms.temporal.bp import BeliefPropagation
from shoal.algorithms.temporal.vem import VariationalEM
from shoal.errors import ShoalError

Solver = VariationalEM | BeliefPropagation
METHODS = ("vem", "bp")

# Beliefs and messages take 8 bytes per cell, in a few copies: about 8 GB at this size.
MOST_CELLS = 250_000_000
# The search for K stops here; each iteration costs K * K.
MOST_COMMUNITIES = 64
# Values of K that may fail to improve the criterion before the search stops.
_PATIENCE = 2
# Edges last if this share of them persists beyond chance.
_LASTING = 0.1
# Iterations that each start gets before the best one goes on alone.
_TRIAL = 8
# A fit has converged when its score moves by less than this per edge. A weak signal grows slowly
# at first, so the answer needs the fine value; comparing values of K does not.
_FINE, _ROUGH = 1e-7, 1e-5
# A start trusts its labels this far, and supposes this much drift; EM corrects both.
_TRUST, _DRIFT = 0.9, 0.1
# Spectral clustering needs about this mean degree, and one more per community.
_CLUSTERABLE_DEGREE = 6


def solve(
    graph: Spacetime,
    method: str,
    k: int,
    given: Given,
    seed: int,
    iterations: int,
    tolerance: float = _FINE,
) -> Solver:
    """The best of a few starts, run until it converges or has had `iterations`.

    Belief propagation judges the starts for both methods: near the threshold, a mean field holds
    on to the noise of the labels that it starts from.
    """
    check_size(graph.nodes, graph.steps, graph.edges, k)
    trials = (
        _iterate(BeliefPropagation(graph, *start, given), min(_TRIAL, iterations), tolerance)
        for start in _starts(graph, k, given, seed)
    )
    best = max(trials, key=lambda solver: solver.scores[-1])
    if method == "vem":
        best = VariationalEM(graph, best.beliefs, best.model, given)
    return _iterate(best, iterations, tolerance)


def select(
    graph: Spacetime, method: str, drift: float | None, seed: int, iterations: int
) -> tuple[Solver, dict[int, float]]:
    """The fit with the best criterion, and the criterion of each K tried.

    The search goes both ways from the spectral estimate of K. One community always competes.
    The model takes snapshots to be independent, and would pay for a community wherever a few
    edges last. If they last longer than it explains, K is judged on the onsets alone.
    """

    def attempt(edges: Spacetime, k: int, tolerance: float = _ROUGH) -> Solver:
        given = Given(None if drift is None else redraws(k, drift))
        return solve(edges, method, k, given, seed, iterations, tolerance)

    most = min(graph.nodes, graph.edges, MOST_COMMUNITIES)
    onsets = judged = graph.onsets()
    searches: tuple[range, ...] = ()
    if most > 1:
        sizes = np.bincount(cluster(onsets.summed(0, onsets.steps), "spectral", seed=seed))
        guess = max(2, min(int(np.sum(sizes > 1)), most))
        searches = range(guess, 1, -1), range(guess + 1, most + 1)
        if not _edges_last(attempt(graph, guess), graph.kept().sum() // 2):
            judged = graph
    criteria = {1: attempt(judged, 1).criterion()}
    for values in searches:
        record, misses = max(criteria.values()) if len(criteria) > 1 else -math.inf, 0
        for k in values:
            criteria[k] = attempt(judged, k).criterion()
            record, misses = (criteria[k], 0) if criteria[k] > record else (record, misses + 1)
            if misses == _PATIENCE:
                break
    criteria = dict(sorted(criteria.items()))
    return attempt(graph, max(criteria, key=criteria.__getitem__), _FINE), criteria


def _edges_last(solver: Solver, kept: int) -> bool:
    """Whether far more edges were `kept` from one snapshot to the next than the fit expects."""
    pairs = exposure(solver.graph.attending(solver.beliefs)[1:])
    expected = np.sum(pairs * solver.model.blocks**2) / 2
    return bool(kept > expected + _LASTING * solver.graph.edges)


def check_size(nodes: int, steps: int, edges: int, k: int) -> None:
    """Refuse a fit that would not go into memory."""
    if (nodes * steps + 2 * edges + k) * k > MOST_CELLS:
        raise ShoalError(
            f"{nodes:,} nodes in {steps:,} snapshots with k = {k} are too many to fit at once: "
            f"(nodes x snapshots + 2 x edges) x k is limited to {MOST_CELLS:,}. "
            "Use longer windows, or the tracker"
        )


def _iterate(solver: Solver, iterations: int, tolerance: float) -> Solver:
    scores, tolerance = solver.scores, tolerance * max(solver.graph.edges, 1)
    while len(scores) < iterations:
        # Two steps back, since belief propagation alternates its direction.
        if len(scores) > 2 and abs(scores[-1] - scores[-3]) < 2 * tolerance:
            break
        solver.step()
    return solver


def _starts(
    graph: Spacetime, k: int, given: Given, seed: int
) -> Iterator[tuple[np.ndarray, Blocks]]:
    """Start from the sum of all snapshots and, in case members drift, from a short busy stretch."""
    yield _start_from(graph, 0, graph.steps, k, given, seed)
    degree = max(2 * graph.edges, 1) / (graph.nodes * graph.steps)
    length = math.ceil((_CLUSTERABLE_DEGREE + k) / degree)
    if k > 1 and length < graph.steps:
        reached = graph.indptr[:: graph.nodes]
        start = int(np.argmax(reached[length:] - reached[:-length]))
        yield _start_from(graph, start, start + length, k, given, seed)


def _start_from(
    graph: Spacetime, start: int, stop: int, k: int, given: Given, seed: int
) -> tuple[np.ndarray, Blocks]:
    """Cluster a stretch of snapshots, and carry its labels outward in time by message passing.

    Growing from one place keeps a community from taking different labels at different times.
    """
    summed, n = graph.summed(start, stop), graph.nodes
    labels = cluster(summed, "spectral", k=k, seed=seed)
    cells = np.repeat(labels, np.diff(summed.indptr)) * k + labels[summed.indices]
    links = np.bincount(cells, summed.weights, k * k).reshape(k, k)
    members = np.vstack([np.eye(k), np.full(k, 1 / k)])[labels]
    pairs = exposure(members[None]) * (stop - start)
    # One imagined edge per block, at the mean density, keeps a start from ruling anything out.
    links, pairs = links + 1, pairs + (pairs.sum() + 1) / (links.sum() + 1)
    model = maximise(np.ones(k), redraws(k, _DRIFT), links, pairs, given)
    if given.blocks is not None:
        ranks = np.argsort(np.argsort(np.diag(given.blocks), kind="stable"))
        members = members[:, np.argsort(np.diag(links / pairs), kind="stable")[ranks]]
    beliefs = scratch(graph.steps * n * k, float).reshape(graph.steps, n, k)
    beliefs[:] = 1 / k
    beliefs[start:stop] = _TRUST * members + (1 - _TRUST) / k
    outward = np.concatenate([np.arange(stop, graph.steps), np.arange(start)[::-1]])
    if len(outward):
        BeliefPropagation(graph, beliefs, model, given).sweep(outward.repeat(2))
    return beliefs, model
