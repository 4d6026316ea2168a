"""Made-up runs with their truth, so that what is seen is checked apart from any tracker."""

from collections import Counter

import numpy as np
import pyarrow as pa

from shoal.report.moves import GONE, MAIN
from shoal.report.timeline import LIVE, REPORT, Timeline
from shoal.state.partition import Partition
from shoal.stream.update import Event, Update

START = 1_700_000_040
WINDOW = 60
DAY = 86_400
PARAMETERS = {"P": [[0.98, 0.02], [0.4, 0.6]], "Q": [[0.999, 0.001], [0.7, 0.3]], "drift": 0.004}
PARAMETERS |= {"mu": [0.95, 0.05], "nu": [0.997, 0.003]}
# Limits that small runs reach.
CRAMPED = REPORT._replace(spare_moves=64, events=20, counts=64)
CRAMPED_LIVE = LIVE._replace(spare_moves=64)


def partition(labels):
    """Of a dict from ids, or from (side, id), to communities."""
    sided = any(isinstance(node, tuple) for node in labels)
    return Partition(
        np.array([node[1] if sided else node for node in labels], object),
        np.array(list(labels.values()), np.int64),
        np.full(len(labels), 0.75, np.float32),
        np.array([side for side, _ in labels], object) if sided else None,
    )


def update(labels=None, forgotten=(), events=(), edges=10, levels=None, main=0):
    """An update that moves the nodes of `labels`, and at each level those of `levels`."""
    changed = labels if isinstance(labels, Partition) else partition(labels or {})
    by_level = tuple(map(partition, levels or ()))
    fields = edges, changed, np.array(forgotten, object), tuple(events), PARAMETERS
    return Update(0, *fields, levels=len(by_level) or 1, main=main, by_level=by_level)


def event(kind, before, after, revised=False, members=()):
    """An event, given dicts of sizes by id."""
    sides = tuple(before), tuple(after), tuple(before.values()), tuple(after.values())
    return Event(kind, *sides, members=tuple(members), revised=revised)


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
        yield START + WINDOW * t, update(changed, forgotten, edges=100 + t), ids, labels


def recorded(run, limits=REPORT):
    """The timeline of a run, and the true {name: community} after each snapshot."""
    timeline, truth = Timeline(limits), {}
    for time, step, ids, labels in run:
        timeline.add(time, step)
        truth[time] = dict(zip(map(str, ids.tolist()), labels.tolist(), strict=True))
    return timeline, truth


def replayed(history, time, level=MAIN):
    """{name: community} at a time, by a plain walk through the log."""
    moves = history.at(level).moves.tolist()
    state = {node: label for when, node, label, *_ in moves if when <= time}
    return {history.names[node]: label for node, label in state.items() if label != GONE}


class Staged:
    """Answers as a tracker would that had these levels, finest first, and remembered these ties."""

    def __init__(self, levels, ties, main=-1):
        self.labels, self.weights, self.main = levels, ties, levels[main]

    def links(self, library, level):
        labels, traffic = self.labels[level], Counter()
        for (a, b), weight in self.weights.items():
            traffic[tuple(sorted((labels[a], labels[b])))] += weight
        return _table(traffic)

    def ties(self, library, top):
        return _table(self.weights)

    def nodes(self, library):
        def traffic(node, inside=False):
            own = ((a, b) for a, b in self.weights if node in (a, b))
            return sum(
                self.weights[a, b] for a, b in own if not inside or self.main[a] == self.main[b]
            )

        rows = [
            {"node": node, "confidence": 0.75, "activity": traffic(node), "inside": share}
            | {"bridging": 1 - share}
            for node in self.main
            for share in [traffic(node, True) / traffic(node)]
        ]
        return pa.Table.from_pylist(rows)


def _table(weights):
    rows = [{"source": a, "target": b, "weight": float(w)} for (a, b), w in weights.items()]
    return pa.Table.from_pylist(rows)
