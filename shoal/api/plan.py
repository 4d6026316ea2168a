"""How many snapshots it takes to recover communities, from the theory of the Markov block model."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shoal.algorithms import theory
from shoal.algorithms.temporal.chains import Chains, probability
from shoal.errors import ShoalError, whole
from shoal.state.checkpoint import Tree, load
from shoal.stream.tracker import Tracker


@dataclass(frozen=True, slots=True)
class Plan:
    """What theory expects of K equal communities in which nobody moves."""

    n: int
    k: int
    accuracy: float
    snapshots_needed: int | None
    """The first number of snapshots with an expected error of 1 - accuracy; None if never."""
    snapshots_for_exact_recovery: int | None
    """The first number of snapshots with n D >= K log n; None if never."""
    snapshots: int
    """The number of snapshots that the figures below are for."""
    divergence: float
    """The Renyi divergence D between a pair inside a community and a pair between two."""
    error: float
    """The expected share of wrong labels, for the best method."""
    oracle_error: float
    """The same, for one who is told the labels of all other nodes."""
    error_rate: float
    """exp(-n D / K), the rate at which the error falls."""
    parameters: dict[str, Any]
    """`mu`, `nu`, `P` and `Q` as used, and a tracker's `drift`."""


def plan(
    P: Any = None,
    Q: Any = None,
    n: int | None = None,
    k: int | None = None,
    *,
    mu: float | None = None,
    nu: float | None = None,
    accuracy: float = 0.99,
    snapshots: int | None = None,
    checkpoint: Any = None,
) -> Plan:
    """Say how many snapshots reach `accuracy`, and what error to expect after `snapshots`.

    `P` and `Q` are the 2 x 2 transition matrices of an edge inside and between communities, or
    just the pairs (P01, P11) and (Q01, Q11). `mu` and `nu`, the densities of the first snapshot,
    default to the steady ones. `checkpoint`, a Tracker, a saved one or a daemon's folder,
    supplies whatever is not given. `snapshots` defaults to the number needed, or else to 1.

    >>> plan(P=(0.002, 0.6), Q=(0.001, 0.3), n=1000, k=2).snapshots_needed
    13
    """
    given = {"P": P, "Q": Q, "n": n, "k": k}
    learned = {} if checkpoint is None else _estimates(checkpoint)
    values: dict[str, Any] = learned | {name: v for name, v in given.items() if v is not None}
    if missing := [name for name in given if name not in values]:
        raise ShoalError(f"a plan needs P, Q, n and k, or a checkpoint: {missing[0]} is missing")
    if checkpoint is not None and k is None and values["k"] < 2:
        raise ShoalError("the tracker has not found two communities yet: nothing to tell apart")
    groups = whole("k", values["k"], 2)
    nodes = whole("n", values["n"], groups)
    if probability("accuracy", accuracy) == 1:
        raise ShoalError("accuracy must be below 1; the plan also says when recovery is exact")
    chains = Chains.of(values["P"], values["Q"], mu, nu)

    def exponent(count: int) -> float:
        return nodes * theory.divergence(chains, count) / groups

    needed = theory.least_snapshots(
        lambda count: theory.expected_error(exponent(count), groups) <= 1 - accuracy
    )
    count = (needed or 1) if snapshots is None else whole("snapshots", snapshots)
    return Plan(
        n=nodes,
        k=groups,
        accuracy=accuracy,
        snapshots_needed=needed,
        snapshots_for_exact_recovery=theory.least_snapshots(
            lambda count: exponent(count) >= math.log(nodes)
        ),
        snapshots=count,
        divergence=theory.divergence(chains, count),
        error=theory.expected_error(exponent(count), groups),
        oracle_error=theory.oracle_error(exponent(count), groups),
        error_rate=math.exp(-exponent(count)),
        parameters=chains.describe() | {"drift": values.get("drift", 0.0)},
    )


def _estimates(checkpoint: Any) -> dict[str, Any]:
    """What a tracker has learned."""
    tracker = checkpoint
    if isinstance(checkpoint, str | os.PathLike):
        tracker = Tracker.from_state(_saved_tracker(Path(checkpoint)))
    if not isinstance(tracker, Tracker):
        raise ShoalError(f"checkpoint must be a Tracker or a path, not {type(tracker).__name__}")
    stats = tracker.stats()
    return {**tracker.parameters, "n": stats["nodes"], "k": stats["communities"]}


def _saved_tracker(path: Path) -> Tree:
    """The one tracker in a checkpoint, or in the newest checkpoint of a daemon's folder."""
    if path.is_dir():
        if not (saved := sorted(path.glob("checkpoint-*-" + "[0-9]" * 10))):
            raise ShoalError(f"there is no checkpoint in {path}")
        path = saved[-1]
    trackers = list(_trackers(load(path)))
    if len(trackers) != 1:
        raise ShoalError(f"a plan is for one graph, and {path} holds {len(trackers)}")
    return trackers[0]


def _trackers(tree: Any) -> Iterator[Tree]:
    if isinstance(tree, dict) and {"settings", "membership"} <= tree.keys():
        yield tree
    elif isinstance(tree, dict | list):
        for part in tree.values() if isinstance(tree, dict) else tree:
            yield from _trackers(part)
