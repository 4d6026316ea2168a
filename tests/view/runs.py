"""Made-up runs with their truth, so that what is seen is checked apart from any tracker."""

import numpy as np

from shoal.report.moves import GONE
from shoal.report.timeline import Timeline
from shoal.state.partition import Partition
from shoal.stream.update import Update

START = 1_700_000_040
WINDOW = 60
PARAMETERS = {"P": [[0.98, 0.02], [0.4, 0.6]], "Q": [[0.999, 0.001], [0.7, 0.3]], "drift": 0.004}


def update(labels=None, forgotten=(), events=(), edges=10):
    """An update that moves the nodes of the dict `labels`."""
    labels = labels or {}
    changed = Partition(
        np.array(list(labels), object),
        np.array(list(labels.values()), np.int64),
        np.full(len(labels), 0.75, np.float32),
    )
    return Update(0, edges, changed, np.array(forgotten, object), tuple(events), PARAMETERS)


def drifting(nodes, snapshots, k, moves, churn=0, seed=0):
    """Yields (time, update, ids, labels); the two arrays are the truth, and change in place."""
    random = np.random.default_rng(seed)
    limits = np.cumsum(1 / np.arange(1, k + 1))

    def draw(count):
        return np.searchsorted(limits, random.random(count) * limits[-1])

    ids, labels = np.arange(nodes), draw(nodes)
    seats, forgotten = np.arange(nodes), ids[:0]
    for t in range(snapshots):
        if t:
            seats = random.choice(nodes, moves + churn, replace=False)
            forgotten = ids[seats[:churn]]
            ids[seats[:churn]] = nodes + t * churn + np.arange(churn)
            labels[seats] = draw(len(seats))
        changed = Partition(ids[seats], labels[seats], random.random(len(seats), np.float32))
        yield START + WINDOW * t, Update(t, 100, changed, forgotten, (), PARAMETERS), ids, labels


def recorded(run, **options):
    """The timeline of a run, and the true {name: community} after each snapshot."""
    timeline, truth = Timeline(**options), {}
    for time, step, ids, labels in run:
        timeline.add(time, step)
        truth[time] = dict(zip(map(str, ids.tolist()), labels.tolist(), strict=True))
    return timeline, truth


def replayed(history, time):
    """{name: community} at a time, by a plain walk through the log."""
    state = {node: label for when, node, label, _ in history.moves.tolist() if when <= time}
    return {history.names[node]: label for node, label in state.items() if label != GONE}
