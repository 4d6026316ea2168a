"""Communities in a whole sequence of snapshots, each judged by its past and its future."""

from collections.abc import Iterable
from copy import copy
from typing import Any

import numpy as np

from shoal.algorithms.temporal import fitting
from shoal.algorithms.temporal.blocks import Given, Spacetime, redraws
from shoal.algorithms.temporal.chains import probability
from shoal.errors import ShoalError, whole
from shoal.state.columns import join_ids
from shoal.state.edges import Edges, as_edges
from shoal.state.numbering import index_edges
from shoal.state.partition import Partition


class Fit(list[Partition]):
    """A Partition per snapshot, all of the same nodes, with the model behind them.

    A node has label -1 while it is absent: silent for too long to be so by chance.

    `parameters` holds `k`, `initial` (alpha), `transitions` (pi), `blocks` (the chance of an edge
    between two communities), `bound` (J for `vem`, the Bethe log-likelihood for `bp`), `bounds`
    (its value at each iteration) and `criteria` (the score of each K that was tried).
    """

    def __init__(self, partitions: Iterable[Partition], parameters: dict[str, Any]) -> None:
        super().__init__(partitions)
        self.parameters = parameters

    def __repr__(self) -> str:
        nodes = len(self[0]) if self else 0
        return f"<Fit: {len(self):,} snapshots, {nodes:,} nodes, k={self.parameters['k']}>"


def fit(
    snapshots: Iterable[Any],
    method: str = "vem",
    k: int | None = None,
    seed: int = 0,
    *,
    blocks: Any = None,
    transitions: Any = None,
    drift: float | None = None,
    iterations: int = 200,
) -> Fit:
    """Fit a block model whose members drift, by variational EM or by belief propagation (`bp`).

    Each snapshot is anything that `Tracker.update` takes. Whatever is not given is learned: `k`,
    `blocks` (a K x K matrix of edge chances, or the pair inside, between) and `transitions`
    (K x K; or give `drift`, the chance per snapshot that a node draws its community again).

    >>> triangles = [(0, 1), (1, 2), (0, 2), (3, 4), (4, 5), (3, 5)]
    >>> fit([triangles] * 5).parameters["k"]
    2
    """
    if method not in fitting.METHODS:
        raise ShoalError(f"unknown method {method!r}: fit takes {' or '.join(fitting.METHODS)}")
    seed, iterations = whole("seed", seed, 0), whole("iterations", iterations)
    k, given = _given(k, blocks, transitions, drift)
    ids, graph = _spacetime(snapshots)
    if not len(ids):
        nobody = Partition(ids, np.empty(0, np.int64), np.empty(0))
        return Fit([nobody] * graph.steps, {"k": 0})
    if k is None:
        solver, criteria = fitting.select(graph, method, drift, seed, iterations)
    else:
        solver = fitting.solve(graph, method, k, given, seed, iterations)
        criteria = {k: solver.criterion()}
    parameters = {
        "k": solver.beliefs.shape[2],
        **{name: value.tolist() for name, value in solver.model._asdict().items()},
        "bound": solver.scores[-1],
        "bounds": solver.scores,
        "criteria": criteria,
    }
    labels = np.where(graph.present, solver.beliefs.argmax(axis=2), -1)
    confidence = np.where(graph.present, solver.beliefs.max(axis=2).clip(0, 1), np.nan)
    return Fit((Partition(ids, *step) for step in zip(labels, confidence, strict=True)), parameters)


def _given(k: Any, blocks: Any, transitions: Any, drift: Any) -> tuple[int | None, Given]:
    """Check the fixed parameters. A matrix among them settles K."""
    if transitions is not None and drift is not None:
        raise ShoalError("give transitions or drift, not both")
    blocks, transitions = _chances("blocks", blocks), _chances("transitions", transitions)
    drift = None if drift is None else probability("drift", drift)
    if k is None:
        k = next((len(m) for m in (blocks, transitions) if np.ndim(m) == 2), None)
    if k is None:
        if blocks is not None or transitions is not None:
            raise ShoalError("give k too, or blocks and transitions as K x K matrices")
        return None, Given()
    k = whole("k", k)
    fitting.check_size(k, 1, 0, k)
    if drift is not None:
        transitions = redraws(k, drift)
    if blocks is not None and blocks.shape == (2,):
        blocks = np.where(np.eye(k, dtype=bool), *blocks)
    if blocks is not None and (blocks.shape != (k, k) or not np.allclose(blocks, blocks.T)):
        raise ShoalError(f"blocks must be a symmetric {k} x {k} matrix or a pair (inside, between)")
    if transitions is not None and (
        transitions.shape != (k, k) or not np.allclose(transitions.sum(axis=1), 1, atol=5e-3)
    ):
        raise ShoalError(f"transitions must be a {k} x {k} matrix whose rows sum to 1")
    return k, Given(transitions, blocks)


def _chances(name: str, given: Any) -> Any:
    if given is None:
        return None
    try:
        array = np.array(given, dtype=np.float64, order="C")
    except TypeError, ValueError:
        raise ShoalError(f"{name} must hold numbers, not {given!r}") from None
    if not np.all((array >= 0) & (array <= 1)):
        raise ShoalError(f"{name} must hold chances between 0 and 1")
    return array


def _spacetime(snapshots: Iterable[Any]) -> tuple[np.ndarray, Spacetime]:
    """The ids of all nodes, and the snapshots in terms of their positions."""
    parts: list[Edges] = []
    originals: dict[str, Any] = {}
    for edges in map(as_edges, snapshots):
        if edges.removed is not None and edges.removed.any():
            raise ShoalError("fit takes no removals: follow them with a tracker that is lasting")
        # Copies, in case a generator fills one buffer again and again.
        parts.append(Edges(copy(edges.source), copy(edges.target)))
        originals.update(edges.originals)
    filled = [part for part in parts if len(part.source)] or [as_edges([])]
    columns = [join_ids([part[end] for part in filled]) for end in (0, 1)]
    ids, source, target = index_edges(Edges(columns[0], columns[1], None, originals))
    fitting.check_size(len(ids), len(parts), 0, 1)
    step = np.repeat(np.arange(len(parts)), [len(part.source) for part in parts])
    return ids, Spacetime.of(len(ids), len(parts), step, source, target)
