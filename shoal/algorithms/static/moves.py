"""The local-move loop: each node in turn joins the community that raises modularity most."""

from typing import Any

import numpy as np
from numpy import float32, uint32, uint64

from shoal.algorithms.graph import Graph
from shoal.algorithms.jit import kernel, pick
from shoal.algorithms.static.visits import entries_of, run_of, shuffle_runs, weigh

# A move must gain this share of what holds the node, so that ties and rounding never cycle.
LEAST_GAIN = 1e-6
# Sweeps end once one adds less than this to modularity; the next level gains more, for less.
LEAST_SWEEP_GAIN = 1e-4
# A node rests until neighbours weighing as much as its lead have moved, or this share of them:
# its lead also wears away as communities grow.
MOST_SLACK = 0.25
LEAST_SLACK = np.finfo(float32).tiny
# This leaves every node alone, and still keeps prices within float32.
MOST_RESOLUTION = 1e20

CELL = np.dtype([("tally", "f4"), ("volume", "f4")])
"""What a visit reads of a community, in one place: the node's weight to it, and its volume."""


def move_nodes(
    graph: Graph,
    degrees: np.ndarray,
    labels: np.ndarray,
    resolution: float,
    state: np.ndarray,
    keep_count: bool = False,
    slack: np.ndarray | None = None,
    skews: np.ndarray | None = None,
    inertia: float = 0.0,
) -> float:
    """Improve int32 `labels`, all below n, in place. Returns the modularity gained.

    A node with `slack` (float32) is visited only once that weight of its neighbours has moved.
    `skews` are as in `scores.modularity`. A move must gain `inertia` times the node's degree;
    with any inertia, sweeps go on until no node moves.
    """
    n = graph.n
    slack = np.zeros(n, float32) if slack is None else slack
    room = slack, np.zeros(n + 1, CELL), np.zeros(n), *np.zeros((3, n), np.int32)
    leans = None if skews is None else np.bincount(labels, skews, n + 1)
    rules = resolution, inertia, keep_count, state
    return _sweep(*graph, degrees, skews, leans, labels.view(uint32), *room, *rules)


@kernel
def _sweep(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    degrees: np.ndarray,
    skews: Any,
    leans: Any,
    labels: np.ndarray,
    slack: np.ndarray,
    cells: np.ndarray,
    volumes: np.ndarray,
    sizes: np.ndarray,
    unused: np.ndarray,
    runs: np.ndarray,
    resolution: float,
    inertia: float,
    keep_count: bool,
    state: np.ndarray,
) -> float:
    """Sweep until little is gained, skipping the nodes around which too little has changed.

    `leans` holds the sum of each community's skews. Without skews, their lines are not compiled.
    """
    n, total, spare = len(labels), 0.0, 0
    for node in range(n):
        volumes[labels[node]] += degrees[node]
        sizes[labels[node]] += 1
        total += degrees[node]
    for label in range(n):
        cells[label].volume, unused[uint64(spare)] = volumes[label], label
        spare += sizes[label] == 0
    gained, rate, count = 0.0, min(resolution, MOST_RESOLUTION) / total, shuffle_runs(runs, state)
    waking = spare > 0  # From singletons, a first sweep moves those still alone, and none rests.
    while total > 0:
        before = gained
        for run in range(count):
            for node in run_of(runs[run], n):
                own = labels[node]
                if slack[node] > 0 or (keep_count if sizes[own] == 1 else not waking):
                    continue
                row, degree = entries_of(indptr, node), degrees[node]
                labels[node] = n  # For the moment, so that a self-loop pulls nowhere.
                weigh(indices, weights, labels, cells, row)
                held, price = cells[own].tally, float32(rate * degree)
                stay = held + float32(inertia * degree) - price * float32(volumes[own] - degree)
                if skews is not None:
                    rebate = rate * skews[node]
                    stay += float32(rebate * (leans[own] - skews[node]))
                cells[own].tally = cells[n].tally = second = float32(0)
                best, most = own, max(stay + float32(LEAST_GAIN) * held, second)
                for entry in row:  # A label met again has lost its tally, and cannot win.
                    label = labels[uint32(indices[entry])]
                    cell = cells[label]
                    gain, cell.tally = cell.tally - price * cell.volume, 0
                    if skews is not None:
                        gain += float32(rebate * leans[label])
                    second = max(second, min(gain, most))
                    best, most = pick(gain > most, label, best), max(most, gain)
                if most == 0 > stay + LEAST_GAIN * held and sizes[own] > 1 and not keep_count:
                    best = uint32(unused[spare - 1])
                labels[node] = best
                lead = max(min(most - second, float32(MOST_SLACK * degree)), LEAST_SLACK)
                slack[node] = lead if waking else 0
                if best == own:
                    continue
                gained += most - stay
                spare -= sizes[best] == 0
                for label, sign in ((own, -1), (best, 1)):
                    sizes[label] += sign
                    cells[label].volume = volumes[label] = volumes[label] + sign * degree
                    if skews is not None:
                        leans[label] += sign * skews[node]
                unused[uint64(spare)] = own
                spare += sizes[own] == 0
                if waking:
                    for entry in row:
                        other = uint32(indices[entry])
                        slack[other] -= weights[entry] * float32(labels[other] != best)
        if gained == before or (not inertia and 2 * (gained - before) < LEAST_SWEEP_GAIN * total):
            return 2 * gained / total
        waking = True
    return 0.0
